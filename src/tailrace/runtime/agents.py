"""Runs stages as Faust agents over batches. Faust's own Kafka client costs 94 µs a message, so it is turned off."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import faust
from confluent_kafka import Message

from tailrace.runtime import liveness

logging.getLogger(__name__).setLevel(logging.WARNING)  # Faust narrates its start and stop here


class Stage(Protocol):
    """Both methods may block. They are called in turn, on a thread that is the stage's own."""

    def poll(self) -> list[Message]: ...

    def handle(self, batch: list[Message]) -> None:
        """Handle a batch. After a wait of under a second, this is also called with an empty one."""


class _WithoutKafka(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
    enable_kafka = False
    enable_web = False

    def tables(self) -> list[Any]:
        return []


class _App(faust.App):
    """A Faust app with no data folder, no consumer, and no tables to recover."""

    BootStrategy = _WithoutKafka

    def _init_fixups(self) -> list[Any]:
        """Leave out Faust's support for Django, since a DJANGO_SETTINGS_MODULE is that of the user's application."""
        return []

    async def on_first_start(self) -> None:
        pass

    async def on_start(self) -> None:
        self.finalize()

    async def on_started(self) -> None:
        self.flow_control.resume()


def run_agents(name: str, stages: Sequence[Stage], interrupted: threading.Event) -> None:
    """Run the stages until `interrupted` is set.

    The first failure of a stage sets it, and is raised once all have stopped.
    """
    with liveness.excused():  # each stage takes turns of its own
        asyncio.run(_run(name, stages, interrupted))


async def _run(name: str, stages: Sequence[Stage], interrupted: threading.Event) -> None:
    # The driver is named only because the default one fails to import; it never connects.
    app = _App(name, broker="confluent://", web_enabled=False, loop=asyncio.get_running_loop())
    agents = [_Agent(app, f"{name}.{number}", stage) for number, stage in enumerate(stages)]
    await app.start()
    outcomes = await asyncio.gather(*(agent.feed(interrupted) for agent in agents), return_exceptions=True)
    await app.stop()
    if failure := next((outcome for outcome in outcomes if outcome), None):
        raise failure


class _Agent:
    """One batch is in flight at a time, so a stage may rewind its consumer; librdkafka fetches ahead meanwhile."""

    def __init__(self, app: faust.App, name: str, stage: Stage) -> None:
        self._stage = stage
        self._thread = ThreadPoolExecutor(1, name)
        self._channel = app.channel()

        async def handle(batches: AsyncIterable[tuple[list[Message], "asyncio.Future[None]"]]) -> None:
            async for batch, handled in batches:
                try:
                    await asyncio.wrap_future(self._thread.submit(liveness.turn()(stage.handle), batch))
                    handled.set_result(None)
                except Exception as failure:
                    handled.set_exception(failure)
                batch.clear()  # Faust keeps its last event

        app.agent(self._channel, name=name)(handle)

    async def feed(self, interrupted: threading.Event) -> None:
        try:
            while not interrupted.is_set():
                batch = await asyncio.wrap_future(self._thread.submit(liveness.turn()(self._stage.poll)))
                handled = asyncio.get_running_loop().create_future()
                await self._channel.put((batch, handled))  # type: ignore[arg-type]
                await handled
        finally:
            interrupted.set()
            self._thread.shutdown()
