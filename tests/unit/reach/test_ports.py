import random

from kubectl_secure.reach.ports import PROTOCOLS, PortRange, PortSet


def test_subtracting_ports():
    rng = random.Random(1)

    def random_range():
        first, last = sorted(rng.choices(range(1, 20), k=2))
        return PortRange(rng.choice(PROTOCOLS), first, last)

    def members(ports):
        return {(protocol, port) for protocol, first, last in ports.ranges for port in range(first, last + 1)}

    for _ in range(200):
        left = PortSet.of(random_range() for _ in range(4))
        right = PortSet.of(random_range() for _ in range(4))
        assert members(left - right) == members(left) - members(right)
