"""Replaces the credentials that open a Redis connection with ones that the trial's server accepts."""

from queuequake.stores.redis.frames import Frame, FrameParser
from queuequake.stores.wire import LoginRewriter, ProtocolError

# The default user has `nopass`, so any password does. Redis rejects a password without a user name.
_CREDENTIALS = [b"default", b"queuequake"]
# What clients send while they set a connection up.
_HANDSHAKE_COMMANDS = frozenset(b"auth hello select client ping info command readonly".split())
_MAX_HANDSHAKE_BYTES = 64 << 10  # of one command


class RedisLoginRewriter(LoginRewriter):
    """It is done at the first command that is no part of a handshake."""

    def __init__(self) -> None:
        self._parser = FrameParser(inline=True)
        self._command = bytearray()  # the start of an incomplete command

    def rewrite_requests(self, data: bytes) -> bytes:
        output, position = bytearray(), 0
        # Line by line, because each command ends at the end of a line.
        while position < len(data) and not self.is_done:
            end = data.find(b"\n", position) + 1 or len(data)
            line, position = data[position:end], end
            self._command += line
            try:
                frame = next((frame for _, frame in list(self._parser.feed(line))), None)
                if len(self._command) > _MAX_HANDSHAKE_BYTES:
                    raise ProtocolError("not a command of a handshake")
            except ValueError:
                frame, self.is_done = None, True
            if frame or self.is_done:
                output += (frame and self._rewrite_command(frame)) or self._command
                self._command.clear()
        return bytes(output) + data[position:]

    def _rewrite_command(self, frame: Frame) -> bytes | None:
        if not frame.values:
            return None
        match [frame.values[0].lower(), *frame.values[1:]]:
            case [b"auth", _] | [b"auth", _, _]:
                return _encode_command([frame.values[0], *_CREDENTIALS])
            case [b"hello", _, *options]:
                # SETNAME takes one argument, and may come first.
                index = 2 if options and options[0].lower() == b"setname" else 0
                if len(options) >= index + 3 and options[index].lower() == b"auth":
                    options[index + 1 : index + 3] = _CREDENTIALS
                    return _encode_command([*frame.values[:2], *options])
            case [b"select", number] if number.isdigit() and len(number) < 10:
                self.database_index = int(number)
            case [name, *_]:
                self.is_done = name not in _HANDSHAKE_COMMANDS
        return None


def _encode_command(arguments: list[bytes]) -> bytes:
    return b"*%d\r\n" % len(arguments) + b"".join(b"$%d\r\n%s\r\n" % (len(each), each) for each in arguments)
