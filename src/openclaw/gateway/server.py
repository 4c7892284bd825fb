"""Starting the gateway, and stopping it without losing what it has accepted."""

import asyncio
import errno
import gc
import logging
import os
import resource
import signal
from contextlib import suppress

import uvloop
from aiohttp import web

from openclaw import clock
from openclaw.client import gateway_lock, protocol
from openclaw.client.credentials import Secret
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.engine.writer import StoreWriter
from openclaw.errors import ConfigError, OpenClawError, UpgradeBlockedError
from openclaw.gateway import background, checks
from openclaw.gateway.auth.credentials import token_path
from openclaw.gateway.state import Gateway
from openclaw.gateway.transport import exports
from openclaw.gateway.transport.http import Routes
from openclaw.gateway.transport.websocket import TICK_SECONDS
from openclaw.maintenance import doctor
from openclaw.migrate.left_behind import not_imported
from openclaw.store.locating import locate
from openclaw.store.opening import open_at
from openclaw.store.types import Query

_log = logging.getLogger("openclaw.gateway")
# At Python's default of 700, one group commit's requests would be scanned while they are alive.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
_DRAIN_SECONDS = 10
_KEEPALIVE_SECONDS = 120
_MACOS_OPEN_MAX = 10_240
_CONFIG_POLL_SECONDS = 1
_NODE_POLL_SECONDS = 2


def run(config: Config, port: int, bind: str | None, cli_secret: Secret) -> None:
    host = checks.host_to_bind(config, bind)
    _allow_many_files()
    with gateway_lock.acquire(config.paths.state) as lock:
        exports.remove_leftovers(config.paths)
        uvloop.run(_serve(config, host, port, cli_secret, lock))


def _allow_many_files() -> None:
    """Each client takes one file descriptor, and each agent takes five."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for soft in (
        hard,
        _MACOS_OPEN_MAX,
    ):  # macOS has no hard limit, but refuses that as the soft one.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            break


async def _serve(
    config: Config, host: str, port: int, cli_secret: Secret, lock: gateway_lock.GatewayLock
) -> None:
    loop = asyncio.get_running_loop()
    gateway = Gateway(config, cli_secret)
    routes = Routes(gateway)
    # aiohttp's own log would quote bad requests, and with them credentials.
    quiet = logging.Logger("aiohttp", logging.CRITICAL)
    server = web.Server(
        routes.handle, access_log=None, logger=quiet, keepalive_timeout=_KEEPALIVE_SECONDS
    )
    try:
        listener = await loop.create_server(
            lambda: routes.watch(server()), host, port, backlog=1024, start_serving=False
        )
    except OSError as error:
        is_taken, cause = error.errno == errno.EADDRINUSE, os.strerror(error.errno or 0)
        advice = "stop what uses it, or give --port" if is_taken else "give --port"
        raise OpenClawError(f"cannot listen on port {port} ({cause}): {advice}") from None
    try:
        _upgrade_stores(gateway)
        _import_stores(gateway)
        gateway.standby.read_stores(gateway.configured)
        await gateway.cron.load()
        if gateway.gateway_id:
            from openclaw.gateway.cluster.membership import Cluster  # It loads the database driver.

            gateway.peers = cluster = Cluster(gateway)
            await cluster.start()
        else:
            await background.recover_lost_runs(gateway)
        gateway.maintenance.forget_writes()
        gateway.indexer.note(gateway.stores)
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        await listener.start_serving()
        port = listener.sockets[0].getsockname()[1]
        lock.announce(f"ws://127.0.0.1:{port}", gateway.run_secret)
        gateway.bridges.gateway = f"ws://127.0.0.1:{port}", gateway.run_secret
        if gateway.credentials.is_generated:
            _log.info("no credential is configured, so the token is in %s", token_path(config))
        if owner_advice := gateway.rules.owner_advice():
            _log.warning("%s", owner_advice)
        for warning in checks.warnings(gateway.rules):
            _log.warning("%s", warning)
        _log.info("listening on ws://%s:%d", host, port)
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        upkeep = [gateway.maintenance.run(), gateway.indexer.run()]
        timers = [_tick(gateway), _watch_config(gateway), background.run_schedules(gateway)]
        tasks = [asyncio.create_task(each) for each in (*upkeep, *timers, _watch_node(gateway))]
        await stop.wait()
        _log.info("shutting down")
        listener.close()
        await _drain(gateway, tasks)
        await gateway.peers.close()
        await routes.sockets.close_all("gateway stopping")
        await server.shutdown(1)
    finally:
        listener.close()
        await loop.shutdown_default_executor()
        gateway.close()


def _upgrade_stores(gateway: Gateway) -> None:
    """Refuse to start beside an older release, or behind a pooler, where no request could work."""
    for writer in gateway.stores:
        try:
            if locate(writer.location).exists:
                with open_at(writer.location):
                    pass  # Opening a store upgrades it.
        except (UpgradeBlockedError, ConfigError):
            raise
        except (OpenClawError, OSError):
            continue  # The import reports what is wrong with the store.


def _import_stores(gateway: Gateway) -> None:
    """Import Node's stores. Nothing is pruned until the next write or a cleanup command."""
    config = gateway.config
    pairs = [(writer.location, writer.location) for writer in gateway.stores]
    outcome = doctor.import_all(
        config,
        pairs,
        _log_import,
        lambda _: None,
        lists_files=False,
        old_directory=config.paths.state,
    )
    for line in outcome.extras:
        _log.info("%s", line)
    for problem in outcome.problems:
        _log.warning("not imported: %s", problem)
    for report in outcome.reports:
        agent = report.agent_id
        _log.info("imported %d sessions of agent %s", report.imported_entries, agent)
        for issue in (*report.issues, *report.notices):
            _log.warning("agent %s: %s", agent, issue.line())
        if report.due_for_packs:
            _log.warning(
                "agent %s: its next write moves up to %d sessions into packs (session.maintenance)",
                agent,
                report.due_for_packs,
            )
        if what := report.due_for_destruction:
            _log.warning("agent %s: session.maintenance will destroy for good: %s", agent, what)
        writer = gateway.writer(agent)
        with suppress(OpenClawError):
            if report.issues and not (report.sqlite_entries or _has_sessions(writer)):
                # An agent that started with an empty store would seem to have lost its history.
                writer.problem = f"{report.issues[0].message}; then restart the gateway"
    for writer in gateway.stores:
        with suppress(OpenClawError):
            if not locate(writer.location).exists and (
                loss := opening.lost_store_problem(writer.location)
            ):
                _log.error("agent %s: %s", writer.agent_id, loss)
                writer.problem = f"{loss}; then restart the gateway"
    origins = [origin for origin, _ in pairs]
    for what in not_imported(config.paths.state, origins) if outcome.reports else ():
        _log.warning("not imported: %s", what)


def _log_import(location: Location, size: int) -> None:
    _log.info("importing %d MiB of agent %s", size >> 20, location.agent_id)


def _has_sessions(writer: StoreWriter) -> bool:
    """A SQLite file exists only after a finished import, but a server's tables exist before it."""
    store = writer.reader()
    return bool(store and (writer.location.is_in_files or store.count(Query())))


async def _tick(gateway: Gateway) -> None:
    while True:
        await asyncio.sleep(TICK_SECONDS)
        gateway.hub.broadcast(gateway.hub.clients, "tick", {"ts": clock.now_ms()})


async def _watch_config(gateway: Gateway) -> None:
    """Reload the config whenever one of its files, or `.env`, changes."""

    def versions() -> list[int]:
        config = gateway.config
        paths = filter(os.path.exists, [*config.sources, config.variables.dotenv_path])
        return [os.stat(path).st_ctime_ns for path in paths]

    seen = versions()
    await gateway.reload()  # The config may have changed during the import.
    while True:
        await asyncio.sleep(_CONFIG_POLL_SECONDS)
        with suppress(OSError):
            if (current := versions()) != seen and await gateway.reload():
                seen = current


async def _watch_node(gateway: Gateway) -> None:
    """Log it if Node writes beside us, since only the next start imports that."""
    watches = [(writer, opening.NodeWatch(_log.warning)) for writer in gateway.stores]
    while True:
        await asyncio.sleep(_NODE_POLL_SECONDS)
        for writer, watch in watches:
            with suppress(OpenClawError, OSError):
                await writer.look_up(watch.check)


async def _drain(gateway: Gateway, tasks: list["asyncio.Task[None]"]) -> None:
    gateway.is_draining = True
    for task in tasks:
        task.cancel()
    await _wait_until_idle(gateway, _DRAIN_SECONDS)
    await gateway.runs.close()
    await gateway.bridges.close()
    await gateway.job_process.close()
    await gateway.indexer.job_process.close()
    await _wait_until_idle(gateway, 1)
    for writer in gateway.stores:
        writer.refuse_waiting(protocol.shutting_down())
    await _wait_until_idle(gateway, 1)


async def _wait_until_idle(gateway: Gateway, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while gateway.in_flight or gateway.runs.tasks or gateway.cron.running:
                await asyncio.sleep(0.01)
