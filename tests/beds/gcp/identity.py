"""Who may call: OAuth, the metadata server, service accounts and the project's IAM policy."""
import base64
import copy
import json
import secrets
import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from beds.gcp.rules import PROJECT, ApiError, fingerprint, invalid, lookup

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
ADMIN = f"admin@{PROJECT}.iam.gserviceaccount.com"
OWNER = "user:owner@example.com"
ROLE_FOR = {"compute": "roles/compute.admin", "tpu": "roles/tpu.admin"}


def decode(part):
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


class Identity:
    def __init__(self, url):
        self.url = url
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.refresh_token = f"1//{secrets.token_hex(8)}+&="
        self.tokens = {}  # The member that each one stands for.
        self.grants = []  # How each token was obtained.
        self.lifetime = 3600
        self.vm_account = None  # Of the VM that the metadata server belongs to.
        self.accounts = {}
        self.bindings = [{"role": "roles/owner", "members": [OWNER, f"serviceAccount:{ADMIN}"]}]
        self.handlers = {
            "iam.projects.serviceAccounts.get": self.get_account,
            "iam.projects.serviceAccounts.create": self.create_account,
            "cloudresourcemanager.projects.getIamPolicy": self.get_policy,
            "cloudresourcemanager.projects.setIamPolicy": self.set_policy,
        }

    def service_account_key(self):
        pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "key-1",
            "private_key": pem.decode(),
            "client_email": ADMIN,
            "token_uri": f"{self.url}/token",
        }

    def user_credentials(self):
        """What `gcloud auth application-default login` writes."""
        return {
            "type": "authorized_user",
            "client_id": "gcloud",
            "client_secret": "not-so-secret",
            "refresh_token": self.refresh_token,
            "quota_project_id": PROJECT,
            "token_uri": f"{self.url}/token",
        }

    def issue(self, member=OWNER, grant="given"):
        token = f"ya29.{secrets.token_hex(16)}"
        self.tokens[token] = member
        self.grants.append(grant)
        return {"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"}

    def exchange(self, form):
        """The token endpoint. Returns the status and the body."""
        if form.get("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            problem = self._fault_in(form["assertion"])
            member, grant = f"serviceAccount:{ADMIN}", "key"
        else:
            known = {**self.user_credentials(), "grant_type": "refresh_token"}
            names = ("grant_type", "client_id", "client_secret", "refresh_token")
            right = all(form.get(name) == known[name] for name in names)
            problem = None if right else "Token has been expired or revoked."
            member, grant = OWNER, "user"
        if problem:
            return 400, {"error": "invalid_grant", "error_description": problem}
        return 200, self.issue(member, grant)

    def _fault_in(self, assertion):
        signed, _, signature = assertion.rpartition(".")
        header, claims = (json.loads(decode(part)) for part in signed.split("."))
        try:
            self.key.public_key().verify(
                decode(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except InvalidSignature:
            return "Invalid JWT Signature."
        expected = {"iss": ADMIN, "aud": "https://oauth2.googleapis.com/token", "scope": SCOPE}
        if header["alg"] != "RS256" or not expected.items() <= claims.items():
            return "Invalid JWT: wrong algorithm, issuer, audience or scope."
        if not claims["iat"] - 300 <= time.time() < claims["exp"] <= claims["iat"] + 3600:
            return "Invalid JWT: Token must be a short-lived token (60 minutes)."
        return None

    def metadata(self, path, headers):
        if headers.get("Metadata-Flavor") != "Google":
            return 403, "Missing Metadata-Flavor:Google header."
        if path == "project/project-id":
            return 200, PROJECT
        if path == "instance/service-accounts/default/token" and self.vm_account:
            return 200, self.issue(f"serviceAccount:{self.vm_account}", "metadata")
        return 404, "Not found"

    def authorize(self, method, headers):
        member = self.tokens.get(headers.get("Authorization", "").removeprefix("Bearer "))
        if not member:
            raise ApiError(401, "authError", "Request had invalid authentication credentials.")
        if not self.roles_of(member) & {"roles/owner", ROLE_FOR.get(method.split(".")[0])}:
            raise ApiError(403, "forbidden", f"Required '{method}' permission for '{PROJECT}'")

    def roles_of(self, member):
        return {b["role"] for b in self.bindings if member in b["members"] and "condition" not in b}

    def get_account(self, arguments, _):
        return lookup(self.accounts, arguments["name"].rpartition("/")[2])

    def create_account(self, arguments, body):
        email = f"{body['accountId']}@{PROJECT}.iam.gserviceaccount.com"
        if email in self.accounts:
            raise ApiError(409, "alreadyExists", f"Service account {email} already exists.")
        name = f"{arguments['name']}/serviceAccounts/{email}"
        self.accounts[email] = {**body.get("serviceAccount", {}), "name": name, "email": email}
        return self.accounts[email]

    def get_policy(self, _, body):
        bindings = copy.deepcopy(self.bindings)
        conditional = [binding for binding in bindings if "condition" in binding]
        version = 3 if conditional else 1
        if (body or {}).get("options", {}).get("requestedPolicyVersion") != 3:
            version = 1
            for binding in conditional:
                binding["role"] += "_withcond_58e135cabb940ad9346c"
                del binding["condition"]
        return {"version": version, "etag": fingerprint(self.bindings), "bindings": bindings}

    def set_policy(self, arguments, body):
        policy = body["policy"]
        # As at Google, a policy without an etag overwrites whatever is there.
        if policy.get("etag", fingerprint(self.bindings)) != fingerprint(self.bindings):
            raise ApiError(409, "ABORTED", "There were concurrent policy changes. Please retry.")
        if any("condition" in b for b in policy["bindings"]) and policy.get("version") != 3:
            raise invalid("Specified policy version must be at least 3 for its contents.")
        self.bindings = policy["bindings"]
        return self.get_policy(arguments, {"options": {"requestedPolicyVersion": 3}})
