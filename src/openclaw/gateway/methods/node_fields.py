"""The optional params of Node's clients that are accepted and ignored, since that does no harm.

Any other is refused, if its method takes no unknown params.
"""

IGNORED_PARAMS = {
    "chat.send": "sessionId mentions workContext intent fastMode fastAutoOnSeconds queueMode "
    "replyToId expectedSessionRoutingContract expectedPermissionMode expectedToolOverrides",
    "chat.abort": "preserveSideRuns",
    "chat.history": "maxBytes maxChars pendingBefore inputRunIds",
    "models.list": "agentId sessionKey authProfileId includeDetails includeProviderCapabilities "
    "includeDefaultModels preparedOnly refresh view",
    "sessions.create": "titleSource fastMode emitCommandHooks succeedsParent mentions",
    "sessions.patch": "expectedLifecycleRevision expectedPermissionMode expectedSandboxMode "
    "expectedNativeRuntimeConsent expectedToolOverrides expectedMarkedUnreadAt autoLabel color "
    "boardFace boardPresentation fastMode",
    "sessions.list": "includeActivitySummary includePeople ownerFirst sortBy "
    "requireLastInteraction",
    "sessions.describe": "includeDerivedTitles includeLastMessage",
    "sessions.resolve": "slugHint",
}
