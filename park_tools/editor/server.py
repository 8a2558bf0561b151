"""The HTTP server of the editor's page. It listens on loopback, and answers only under a secret path."""

import logging
import secrets
import socket
from threading import Lock
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from park_core.errors import InputError
from park_core.palette import STATE_RGB
from park_core.settings import format_validation_error
from park_tools.editor.interface import Editor

LOOPBACK_ADDRESS = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK_ADDRESS, "localhost")
MAX_REQUEST_BYTES = 16 << 20
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(editor: Editor, token: str) -> Flask:
    """Return the application that serves `editor` under the path `/token/`."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    lock = Lock()

    @app.before_request
    def check_request() -> None:
        if urlsplit(request.host_url).hostname not in LOOPBACK_NAMES:  # a foreign name that resolves to loopback
            abort(403, f"the Host header must name {' or '.join(LOOPBACK_NAMES)}")
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403, "the request comes from another page")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "open the address that the running `park edit` has printed")

    @app.get(f"/{token}/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/document")
    def get_document() -> Response:
        with lock:
            document = editor.build_document()
        return jsonify(document | {"path": str(editor.output_path.absolute()), "colours": STATE_RGB})

    @app.get(f"/{token}/images/<name>")
    def get_image(name: str) -> Response:
        with lock:
            content, media_type = editor.get_image(name) or abort(404)
        return Response(content, mimetype=media_type)

    @app.post(f"/{token}/actions/<name>")
    def run_action(name: str) -> Response:
        action = editor.actions.get(name) or abort(404)
        body = request.get_data()
        with lock:
            return jsonify(action(body))

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(RESPONSE_HEADERS)
        return response

    for error_type in (HTTPException, InputError, OSError, ValidationError):
        app.register_error_handler(error_type, _build_error_response)
    return app


def create_server(editor: Editor, port: int) -> tuple[BaseWSGIServer, str]:
    """Listen on `port`, or on any free one if it is 0. Return the server, which is not serving yet, and its URL."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it would log each request, with the token
    token = secrets.token_urlsafe()
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from error
    with listener:  # the server duplicates its descriptor
        server = make_server(LOOPBACK_ADDRESS, port, create_app(editor, token), threaded=True, fd=listener.fileno())
        return server, f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}/{token}/"


def _build_error_response(error: Exception) -> tuple[Response, int]:
    match error:
        case HTTPException():
            return jsonify(error=error.description), error.code or 500
        case ValidationError():
            return jsonify(error=format_validation_error(error)), 400
        case OSError(filename=str() as filename):
            return jsonify(error=f"{filename}: {error.strerror}"), 400
    return jsonify(error=str(error)), 400
