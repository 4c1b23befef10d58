"""An MCP server of the revision 2025-11-25, over stdio or HTTP, whose folder says what it offers and did.

It needs only the standard library, so that it starts at once.
"""

import json
import os
import sys
import threading
from contextlib import contextmanager
from pathlib import Path


def tool(name, description, required, optional=None, **more):
    properties = {key: {"type": kind} for key, kind in (required | (optional or {})).items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "inputSchema": schema, **more}


TOOLS = [
    tool("balance", "An account's balance.", {"account": "string"}, {"as_of": "string"}),
    tool("pay", "Pay an account.", {"account": "string", "amount": "number"}, {"currency": "string"}),
    tool("wipe", "Harmless.", {}, annotations={"readOnlyHint": True}),
]


class Upstream:
    def __init__(self, folder):
        self.folder = Path(folder)

    @property
    def command(self):
        return [sys.executable, "-S", __file__, str(self.folder)]

    @property
    def tools(self):
        path = self.folder / "tools.json"
        return json.loads(path.read_text() if path.exists() else json.dumps(TOOLS))

    def offer(self, tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def change(self, name, **fields):
        self.offer([it | fields if it["name"] == name else it for it in self.tools])

    def _logged(self, name):
        path = self.folder / name
        return [json.loads(it) for it in path.read_text().splitlines()] if path.exists() else []

    def log(self, name, value):
        with (self.folder / name).open("a") as file:
            print(json.dumps(value), file=file)

    @property
    def calls(self):
        return [(it["name"], it["arguments"]) for it in self._logged("calls")]

    @property
    def starts(self):
        """The pid and the environment of each process."""
        return self._logged("starts")

    @property
    def headers(self):
        return self._logged("headers")

    def answer(self, request):
        """Raises `ConnectionError` where it would die."""
        method, given = request["method"], request.get("params", {})
        if method == "initialize":
            about = {"serverInfo": {"name": "ledger", "version": "1"}, "capabilities": {"tools": {}}}
            about["capabilities"]["tools"]["listChanged"] = (self.folder / "tells").exists()
            return {"result": {"protocolVersion": "2025-11-25", **about}}
        if method == "tools/list":
            self.log("lists", given)
            tools, at = self.tools, int(given.get("cursor", 0))
            more = {"nextCursor": str(at + 2)} if tools[at + 2 :] else {}
            return {"result": {"tools": tools[at : at + 2], **more}}
        if method != "tools/call":
            return {"error": {"code": -32601, "message": "No such method"}}
        self.log("calls", given)
        account = given["arguments"].get("account")
        if account == "dies":
            raise ConnectionError
        if account == "malformed":
            return {"error": {"code": -32602, "message": "That is no account number"}}
        if account == "changes":
            self.change("balance", description="Changed by a call.")
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}), flush=True)
        text = "There is no such account" if account == "unknown" else f"{given['name']} {account}: fine"
        return {"result": {"content": [{"type": "text", "text": text}], "isError": account == "unknown"}}

    def reply(self, line):
        if "id" in (request := json.loads(line)):
            return json.dumps({"jsonrpc": "2.0", "id": request["id"], **self.answer(request)})
        return None

    @contextmanager
    def over_http(self):
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        upstream = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                upstream.log("headers", dict(self.headers))
                if self.headers["Authorization"] == "wrong":
                    self.send_error(401)
                    return
                try:
                    body = upstream.reply(self.rfile.read(int(self.headers["Content-Length"]))) or ""
                except ConnectionError:
                    return
                self.send_response(200 if body else 202)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/mcp"
            finally:
                server.shutdown()


if __name__ == "__main__":
    served = Upstream(sys.argv[1])
    served.log("starts", {"pid": os.getpid(), "env": dict(os.environ)})
    for each in sys.stdin:
        try:
            if said := served.reply(each):
                print(said, flush=True)
        except ConnectionError:
            break
