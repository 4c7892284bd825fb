from openclaw.errors import BusyError as BusyError
from openclaw.errors import ConfigError as ConfigError
from openclaw.errors import InvalidInputError as InvalidInputError
from openclaw.errors import NotAllowedError as NotAllowedError
from openclaw.errors import NotFoundError as NotFoundError
from openclaw.errors import OpenClawError as OpenClawError
from openclaw.errors import StoreError as StoreError
from openclaw.library.sessions import Sessions as Sessions
from openclaw.library.sessions import open as open
from openclaw.library.types import Address as Address
from openclaw.library.types import Message as Message
from openclaw.library.types import SessionInfo as SessionInfo
from openclaw.maintenance.cleanup import Summary as Summary
from openclaw.maintenance.restoring import Restored as Restored
from openclaw.store.search.searching import Hit as Hit

__version__: str
