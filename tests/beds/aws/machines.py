"""What is behind an instance: a host with a real sshd, set up as cloud-init would."""
import email
import gzip
import shlex

import yaml

from beds.fleet import Host, ip


def public_address(private):
    """Stands in for the address that moto invents, which is a real one on the internet."""
    a, b, c, d = private.split(".")
    return f"{a}.{b}.{int(c) + 100}.{d}"


def user_data_parts(data):
    """The (file name, text) of each part, in order."""
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    if b"mime-version:" not in data[:4096].lower():
        return [("part-001", data.decode())]
    parts = [part for part in email.message_from_bytes(data).walk() if not part.is_multipart()]
    return [
        (part.get_filename(f"part-{number:03}"), part.get_payload(decode=True).decode())
        for number, part in enumerate(parts, 1)
    ]


class Machines:
    def __init__(self, fleet, env):
        self.fleet, self.env = fleet, env
        self.path = ()
        self.before_boot = lambda host: None
        self.hosts = {}

    def create(self, instance_id, address, key_pair, user_data):
        parts = user_data_parts(user_data)
        keys = [key_pair] if key_pair else []
        for _, text in parts:
            if text.startswith("#cloud-config"):
                keys += yaml.safe_load(text).get("ssh_authorized_keys", [])
        host = Host(self.fleet, address, keys, None, ("ubuntu",), 22, self.path, self.env)
        self.fleet.hosts.append(host)
        self.hosts[instance_id] = host
        self.before_boot(host)
        self.start(instance_id)
        for name, text in sorted(parts):
            if text.startswith("#!"):
                script = host.dir / name
                script.write_text(text)
                script.chmod(0o700)
                host.run(shlex.quote(str(script)))

    def start(self, instance_id):
        host = self.hosts[instance_id]
        if not host.process:
            host.power_on()
            ip(f"addr add {public_address(host.address)}/16 dev eth0", pid=host.process.pid)

    def stop(self, instance_id):
        self.hosts[instance_id].power_off()
