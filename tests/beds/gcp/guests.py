"""The real SSH hosts behind the fake's VMs and TPU workers."""
import itertools

from beds.fleet import ip


class Guest:
    def __init__(self, guests):
        self.guests, self.host = guests, None
        self.internal_ip = guests.address()
        self.external_ip = None

    def boot(self, metadata, external, ssh_open):
        """Like Google's guest agent, makes the users of `ssh-keys`, or those of OS Login."""
        if self.host:
            self.host.power_on()
        else:
            lines = metadata.get("ssh-keys", "").splitlines()
            if metadata.get("enable-oslogin", "").lower() == "true":
                lines = self.guests.os_login_keys
            logins = [line.split(":", 1) for line in lines if line]
            self.host = self.guests.fleet.add(
                self.internal_ip,
                keys=[key for _, key in logins],
                users=sorted({user for user, _ in logins}),
                env=self.guests.env,
            )
        # An ephemeral address is new at each boot. Behind a shut firewall, nothing answers at it.
        self.external_ip = self.guests.address(100) if external else None
        if external and ssh_open:
            ip(f"addr add {self.external_ip}/16 dev eth0", pid=self.host.process.pid)

    def halt(self):
        self.external_ip = None
        if self.host:
            self.host.power_off()


class Guests:
    def __init__(self, fleet):
        self.fleet, self.serial = fleet, itertools.count()
        self.env = {}
        self.os_login_keys = []  # As lines of `ssh-keys`.

    def address(self, block=1):
        high, low = divmod(next(self.serial), 250)
        return f"{self.fleet.net}.{block + high}.{low + 1}"

    def new(self):
        return Guest(self)
