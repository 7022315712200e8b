"""A loopback proxy that delays each reply, as a distant server's would be. Run as `python -m benchmarks.delay`."""

import asyncio
import sys

from tailrace_control.local.server import HOST


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    while data := await reader.read(1 << 20):
        if seconds:
            loop.call_later(seconds, writer.write, data)
        else:
            writer.write(data)
            await writer.drain()
    loop.call_later(seconds, writer.close)


async def _serve(port: int, upstream: int, seconds: float) -> None:
    async def relay(client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
        reader, writer = await asyncio.open_connection(HOST, upstream)
        both = _pipe(client_reader, writer, 0), _pipe(reader, client_writer, seconds)
        await asyncio.gather(*both, return_exceptions=True)

    await (await asyncio.start_server(relay, HOST, port, limit=1 << 20)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
