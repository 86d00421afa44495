"""The `agrupa` command."""

import argparse
import json
import logging
import sys
import tempfile

from pydantic import ValidationError

from agrupa.settings import Settings


def _serve(settings: Settings) -> None:
    import uvicorn

    from agrupa.server.app import create_app
    from agrupa.server.observing import JsonLines

    try:
        settings.cache_dir.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.cache_dir).close()
    except OSError as error:
        sys.exit(
            f"Cannot write to {settings.cache_dir} ({error.strerror}). Set AGRUPA_CACHE_DIR to a writable folder."
        )
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler])
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=int(settings.timeout) + 1,
    )


def _print_openapi(settings: Settings) -> None:
    from agrupa.server.app import create_app

    print(json.dumps(create_app(settings).openapi(), indent=1))


def _compile(settings: Settings) -> None:
    from agrupa.operations.loading import load

    load(settings, lambda: print(f"Compiling kernels into {settings.cache_dir}", flush=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="agrupa", description="Cluster analysis over HTTP. Settings come from AGRUPA_* variables."
    )
    commands = parser.add_subparsers(required=True, metavar="command")
    serve = commands.add_parser("serve", help="run the service")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 8000")
    serve.set_defaults(run=_serve)
    commands.add_parser("compile", help="compile the kernels ahead of the first start").set_defaults(
        run=_compile
    )
    commands.add_parser("openapi", help="print the OpenAPI document").set_defaults(run=_print_openapi)
    arguments = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    run = arguments.pop("run")
    try:
        settings = Settings(**arguments)
    except ValidationError as error:
        sys.exit(
            "\n".join(f"AGRUPA_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        )
    run(settings)
