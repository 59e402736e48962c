"""The stand-in for a mail server."""

import asyncio
import email
import email.policy
import logging
import re
import ssl

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session

from queuequake import limits
from queuequake.client import PERMANENT
from queuequake.trial.http import MessageTooLargeError
from queuequake.trial.providers.provider import Provider
from queuequake.trial.sink.calls import CallConnection, Caller
from queuequake.trial.sink.deliveries import OK

_REPLIES = {OK: "250 OK", PERMANENT: "550 Rejected by queuequake"}
_TEMPORARY_ERROR = "451 Injected by queuequake"

# aiosmtpd logs each client that is killed.
logging.getLogger("mail.log").disabled = True


class SmtpProviderConnection(SMTP):
    """It offers STARTTLS if it has `tls_context`, and accepts any credentials."""

    # Many mailers exceed the standard's 1,000 characters, and servers accept that.
    line_length_limit = limits.MESSAGE_BYTES

    def __init__(self, provider: Provider, caller: Caller, tls_context: ssl.SSLContext | None) -> None:
        self._provider = provider
        self._call = CallConnection()
        self._call.caller = self._caller = caller
        super().__init__(
            self,
            data_size_limit=limits.MESSAGE_BYTES,
            enable_SMTPUTF8=True,
            hostname="queuequake",
            tls_context=tls_context,
            # It also runs while a message is held at `work` or by a fault.
            timeout=30 * limits.DURATION,
            auth_require_tls=False,
            authenticator=lambda *_: AuthResult(success=True),
            loop=asyncio.get_running_loop(),
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # After STARTTLS it is called again.
        if self._call not in self._provider.sink.connections:
            self._call.connection_made(transport)
            self._provider.sink.connections.add(self._call)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._provider.context.clock.acknowledge_data(self._call.fd)
        super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._provider.sink.connections.discard(self._call)
        super().connection_lost(error)

    async def push(self, status: str | bytes) -> None:
        if isinstance(status, str) and status.startswith("552"):
            self._provider.abort_trial(self._caller, "mail", MessageTooLargeError())
        await super().push(status)  # type: ignore[type-var]

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        provider, text = self._provider, read_mail_text(envelope.original_content or b"", envelope.rcpt_tos)
        for name, spec in provider.effects.items():
            if (spec.match or "") not in text:
                continue
            match = re.search(spec.ref, text) if spec.ref else None
            ref = match[1 if match.re.groups else 0] if match else None
            if job_names := provider.list_job_names(text, ref, name):
                return _REPLIES.get(
                    await provider.deliver_jobs(self._call, job_names, name, None), _TEMPORARY_ERROR
                )
        request = f"mail to {', '.join(envelope.rcpt_tos)}"
        provider.record_unmatched(self._caller, request, "holds no job's key or ref", text)
        return _REPLIES[OK]

    async def handle_exception(self, error: Exception) -> str:
        if not (self._call.is_disconnected or isinstance(error, OSError) or error.__cause__):
            self._provider.context.abort_on_exception(error)
        return _TEMPORARY_ERROR


def read_mail_text(data: bytes, recipients: list[str]) -> str:
    """Return the recipients, the headers and the text parts, each decoded."""
    message = email.message_from_bytes(data, policy=email.policy.default)
    headers = [f"{name}: {value}" for name, value in message.items()]
    payloads = (
        part.get_payload(decode=True) for part in message.walk() if part.get_content_maintype() == "text"
    )
    texts = [payload.decode(errors="replace") for payload in payloads if isinstance(payload, bytes)]
    return "\n".join([*recipients, *headers, *texts])
