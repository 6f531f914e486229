"""What gradwire raises. The text of each names the cause, the rank concerned and the remedy."""

import errno
from typing import TYPE_CHECKING

from gradwire._native import Status

if TYPE_CHECKING:
    from gradwire.parcels import Parcel


class Error(RuntimeError):
    """Any failure that the library reports."""

    code: int = 0
    """The C library's errno, positive."""
    status: Status | None = None
    """What a failed receive knows of the message, or of the rank that has gone."""


class RankLostError(Error, ConnectionError):
    """A rank that the call needs has died, closed or given up; or the job has evicted this one."""


class WaitTimeoutError(Error, TimeoutError):
    """Live ranks did not answer in time."""


class MismatchError(Error):
    """The ranks disagree, for example on a count or a type."""


class NotFiniteError(Error, ArithmeticError):
    """A lossy codec met a NaN, an infinity or a value beyond its range. The call ran to its end."""

    parcel: "Parcel | None" = None
    """From an inbox: the whole parcel, with NaN for those shards."""


class TooLargeError(Error):
    """A message does not fit. It stays queued, and `status` has its size."""


class DamagedError(Error, ValueError):
    """A message, saved state or file is damaged, or from a later release."""


class InvalidArgumentError(Error, ValueError):
    """An argument or a setting is wrong."""


class NotFoundError(Error, LookupError):
    """There is no such table, counter, file or round."""


class RowRangeError(Error, IndexError):
    """An id is not a row of the table."""


class ExistsError(Error):
    """The name is taken."""


class ClosedError(Error):
    """The object is closed or has ended, or was inherited through a fork."""


class BusyError(Error):
    """The object is in use: by another call, or by rounds in flight."""


class AccessError(Error, PermissionError):
    """This rank's key or job id is not the job's, or a file may not be used."""


class NoDeviceError(Error):
    """The chosen driver cannot run here."""


class NoMajorityError(Error):
    """Too few ranks have survived to shrink."""


class NoDataError(Error, LookupError):
    """Nothing has been measured yet, or the sender has ended its epoch."""


class OutOfMemoryError(Error, MemoryError):
    """The pool or a table cannot grow."""


_CLASSES: dict[int, type[Error]] = {
    errno.ECONNRESET: RankLostError,
    errno.ETIMEDOUT: WaitTimeoutError,
    errno.EPROTO: MismatchError,
    errno.EDOM: NotFiniteError,
    errno.EMSGSIZE: TooLargeError,
    errno.EBADMSG: DamagedError,
    errno.EINVAL: InvalidArgumentError,
    errno.ENOENT: NotFoundError,
    errno.ERANGE: RowRangeError,
    errno.EEXIST: ExistsError,
    errno.EBADF: ClosedError,
    errno.ECANCELED: ClosedError,
    errno.EBUSY: BusyError,
    errno.EDEADLK: BusyError,
    errno.EACCES: AccessError,
    errno.ENODEV: NoDeviceError,
    errno.ENETUNREACH: NoMajorityError,
    errno.ENODATA: NoDataError,
    errno.ENOMSG: NoDataError,
    errno.ENOMEM: OutOfMemoryError,
}


def error_for(code: int, text: str) -> Error:
    """The exception that goes with an errno."""
    error = _CLASSES.get(code, Error)(text)
    error.code = code
    return error
