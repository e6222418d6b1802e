"""AWS's calls and errors, as they travel over HTTP."""
import contextlib
import dataclasses
import http.server
import json
import re
import traceback
import urllib.parse
import xml.etree.ElementTree as ET

from beds.aws.tools import REGION


@dataclasses.dataclass
class Call:
    service: str
    action: str
    """A dry run of any call counts as the action "DryRun"."""
    params: dict
    key: str
    body: bytes
    headers: dict
    error: str = ""
    """The code that it was refused with, if any."""
    region: str = REGION

    @property
    def name(self):
        """As a policy has it."""
        return f"{self.service}:{self.params.get('Action', self.action)}"

    def values(self, prefix):
        return [value for name, value in self.params.items() if name.startswith(prefix + ".")]


class Refusal(Exception):
    def __init__(self, code, message, status=400):
        self.code, self.message, self.status = code, message, status

    def body(self, service, request_id):
        if service in ("pricing", "ssm", "servicequotas"):
            return json.dumps({"__type": self.code, "message": self.message}).encode()
        root = ET.Element("Response" if service == "ec2" else "ErrorResponse")
        error = ET.SubElement(ET.SubElement(root, "Errors") if service == "ec2" else root, "Error")
        ET.SubElement(error, "Code").text = self.code
        ET.SubElement(error, "Message").text = self.message
        ET.SubElement(root, "RequestID" if service == "ec2" else "RequestId").text = request_id
        return ET.tostring(root)


def reply(call, content):
    return f"<{call.action}Response>{content}</{call.action}Response>".encode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        scope = re.search(r"Credential=(\w+)/\d+/([^/]+)/(\w+)/",
                          self.headers["Authorization"] or "")
        key, region, service = scope.groups() if scope else ("", REGION, "sts")
        if target := self.headers["X-Amz-Target"]:
            params, action = json.loads(body), target.partition(".")[2]
        else:
            params = dict(urllib.parse.parse_qsl(body.decode(), keep_blank_values=True))
            action = "DryRun" if params.get("DryRun") == "true" else params["Action"]
        call = Call(service, action, params, key, body, dict(self.headers), region=region)
        self.answer(lambda: self.server.proxy.serve(call))

    def do_GET(self):
        self.answer(lambda: self.server.proxy.metadata(self))

    do_PUT = do_GET

    def do_CONNECT(self):
        self.server.proxy.tunnels.append(self.path.rpartition(":")[0])
        self.answer(lambda: (502, b"", False))

    def answer(self, work):
        try:
            status, body, cut = work()
        except Exception:
            self.server.proxy.crashes.append(traceback.format_exc())
            status, body, cut = 400, b"the bed has crashed", False
        with contextlib.suppress(ConnectionError):  # The client may have given up.
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def log_message(self, *_):
        pass
