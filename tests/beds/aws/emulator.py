"""moto, checking signatures. Runs with the Python of the `cloud` tools, until its input closes.

A signed request cannot be edited on its way, so the proxy asks for changes in headers of its own:
X-Bed-Params overrides parameters, and X-Bed-Trusted waives the signature.
"""
import json
import logging
import sys

from moto.core.authorization import ActionAuthenticatorMixin
from moto.ec2.responses._base_response import EC2BaseResponse
from moto.server import ThreadedMotoServer

get_param = EC2BaseResponse._get_param
authenticate = ActionAuthenticatorMixin._authenticate_and_authorize_normal_action


def get_overridden_param(self, name, *args, **options):
    overrides = json.loads(self.headers.get("X-Bed-Params", "{}"))
    return overrides[name] if name in overrides else get_param(self, name, *args, **options)


def authenticate_unless_trusted(self, *args):
    if "X-Bed-Trusted" not in self.headers:
        authenticate(self, *args)


EC2BaseResponse._get_param = get_overridden_param
ActionAuthenticatorMixin._authenticate_and_authorize_normal_action = authenticate_unless_trusted

logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
