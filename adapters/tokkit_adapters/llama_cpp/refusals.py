"""How the server answers a request that fails, whether or not the response is streamed."""

from functools import partial
from typing import Any

from llama_cpp.server.errors import ErrorResponse, RouteErrorHandler
from sse_starlette import EventSourceResponse
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from tokkit import TokkitError

_stock_describe: Any = RouteErrorHandler.error_message_wrapper


def describe(handler: object, error: Exception, body: object = None) -> Any:
    """The status and the error. A prompt that tokkit refuses is the client's fault."""
    if not isinstance(error, TokkitError):
        return _stock_describe(handler, error, body)
    kind = "invalid_request_error"
    return 400, ErrorResponse(message=str(error), type=kind, param=None, code=None)


class Events(EventSourceResponse):
    """An event stream that reports errors. The server's own stream just ends.

    The HTTP status is held back until the first event or ping, so an early error gets an ordinary
    error response. A later error is sent as the last event.
    """

    def __init__(self, content: Any, *, data_sender_callable: partial[Any], **options: Any) -> None:
        self._publish = data_sender_callable
        self._failure: JSONResponse | None = None
        super().__init__(content, data_sender_callable=self._publish_or_report, **options)

    async def _publish_or_report(self) -> None:
        given = self._publish.keywords
        # The server closes the channel that it is given. Give it a clone, to keep ours open.
        with given["inner_send_chan"] as channel, channel.clone() as handle:
            try:
                await self._publish(inner_send_chan=handle)
            except Exception as error:
                status, description = describe(RouteErrorHandler, error, given["body"])
                self._failure = JSONResponse({"error": description}, status)
                await channel.send({"data": bytes(self._failure.body).decode()})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held: list[Message] = []

        async def send_late(message: Message) -> None:
            if message["type"] == "http.response.start":
                held.append(message)
            elif not (held and self._failure):
                if held:
                    await send(held.pop())
                await send(message)

        await super().__call__(scope, receive, send_late)
        if held and self._failure:
            await self._failure(scope, receive, send)
