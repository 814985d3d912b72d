"""One exception class for each cause. All are `Error`s."""


class Error(Exception):
    """Any failure of the library, the agent or the node."""


# Connecting


class BadOption(Error, ValueError):
    """An option is out of range, or there is no address or no credentials."""


class BadCredentials(Error):
    """The credentials file is missing or damaged."""


class NoLibrary(Error):
    """libibverbs cannot be loaded."""


class NoDevice(Error):
    """No RoCEv2 device leads to the node."""


class AgentUnreachable(Error, ConnectionError):
    """Nothing answers at the address."""


class WrongAgent(Error):
    """The agent is not the one that issued the credentials."""


class BadManifest(Error):
    """The library or its manifest cannot be read."""


class NodeUnreachable(Error, ConnectionError):
    """The agent answers, and the node does not."""


class MtuMismatch(Error):
    """Small frames get through, and full-size ones do not."""


# The agent and the device


class Refused(Error):
    """The agent has refused a call or a connection, for a `reason` such as "quota"."""

    reason: str


class SessionEnded(Error, ConnectionError):
    """The agent has ended the connection, for a `reason` such as "revoked"."""

    reason: str


class SessionLost(Error, ConnectionError):
    """The connection to the agent has broken."""


class AgentTimedOut(Error, TimeoutError):
    """The agent has not answered."""


class NodeTimedOut(Error, TimeoutError):
    """The node has not answered a request."""


class NodeDown(Error, ConnectionError):
    """A pool has lost the node at `address`, and tries to reach it again."""

    address: str


class ConnectionFailed(Error, ConnectionError):
    """The queue pair has failed."""


class SimulatorFailed(Error):
    """`dpu run` could not start a node, or has found a fault in it."""


class SimulatorLost(Error, ConnectionError):
    """The simulated node has stopped."""


class DeviceFailed(Error):
    """The RDMA device has refused a call."""


class MemoryLockLimit(Error):
    """A buffer does not fit under `ulimit -l`."""


class Closed(Error):
    """The connection has been closed."""


class Forked(Error):
    """The connection belongs to the parent process."""


# Any request


class RequestError(Error):
    """A request has no result."""

    step: str | None = None
    """The step that failed, if the request was for a chain."""


class NotSent(RequestError, ConnectionError):
    """The connection has ended, so the request did not run. `__cause__` says why."""


class OutcomeUnknown(RequestError, ConnectionError):
    """The connection ended while the request may have run. `__cause__` says why."""


class UnknownAccelerator(RequestError):
    """The node has no such accelerator, or the tenant may not call it."""


class NotShared(RequestError):
    """The accelerator serves another tenant."""


class ArgumentsTooLong(RequestError, ValueError):
    """The arguments have more than 200 bytes."""


class BufferTooLong(RequestError, ValueError):
    """An input or an output has 4 GiB or more."""


class UnsupportedVersion(RequestError):
    """The node speaks another version of the protocol."""


class Malformed(RequestError):
    """The node has refused the request's form."""


class BadArguments(RequestError):
    """The accelerator has refused the arguments, or another member's collective was wrong."""


class InputTooLong(RequestError):
    """The accelerator takes no input of this length."""


class Overflow(RequestError):
    """The result has `needed` bytes, more than its room. With 0, another member's was too small."""

    needed: int


class CoreError(RequestError):
    """The core reports the error `code`."""

    code: int


class AcceleratorFault(RequestError):
    """The accelerator has broken the node's rules."""


class AcceleratorTimedOut(RequestError, TimeoutError):
    """The accelerator has stalled."""


# Regions and programs


class NoRegion(CoreError):
    """There is no such region, or the tenant has no right in it."""


class Forbidden(CoreError):
    """The tenant lacks that right in the region."""


class OutOfBounds(CoreError):
    """The access reaches beyond the region's end."""


class OwnerLost(CoreError):
    """The region's owner does not answer. A write may or may not have happened."""


class ProgramStopped(CoreError):
    """The program is not there, or has broken a rule or exceeded a budget."""


class BadProgram(Error, ValueError):
    """The object is not a program that the node can run."""


# AES


class NoKey(RequestError):
    """The connection has no key for this mode."""


class BadTag(RequestError):
    """The message, its associated data, its IV or the key is not the one that was encrypted."""


# The cache


class NotFound(RequestError):
    """The key has no value. The cache's calls return that instead."""


class Exists(RequestError):
    """The key has a value. `kv_add` returns that instead."""


class Changed(RequestError):
    """The key's value has another version. `kv_compare_and_swap` returns that instead."""


class NotANumber(RequestError):
    """The key's value is not a decimal number below 2**64, and cannot be counted."""


class BadKeyLength(RequestError, ValueError):
    """The key is empty, or too long."""


class ValueTooLong(RequestError, ValueError):
    """The value is too long."""


class NoRoom(RequestError):
    """The value does not fit the tenant's quota."""


class NoNamespace(RequestError):
    """The tenant has no part of the cache."""


# Collectives


class BadCollective(RequestError, ValueError):
    """This member's arguments are wrong."""


class NoGroup(RequestError):
    """The connection has joined no group."""


class MemberLost(RequestError):
    """A member has left, or its connection has ended."""


class NodeLost(RequestError, ConnectionError):
    """Of several nodes, the one at `address` is lost. `__cause__` says why."""

    address: str


class DeadlineMissed(RequestError, TimeoutError):
    """A member was late."""


class TypeMismatch(RequestError):
    """The members' element types differ."""


class OperationMismatch(RequestError):
    """The members ask for different operations."""


class LengthMismatch(RequestError):
    """The members' lengths differ."""
