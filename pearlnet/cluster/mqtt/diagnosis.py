"""Why a broker keeps hanging up. MQTT 3.1.1 gives no reason, so each likely one is tried by itself."""

from .broker import Broker
from .session import HungUp, Unreachable, open_session

NO_RETAIN = "does not keep retained messages, which a run needs (in mosquitto, retain_available)"


async def why_it_hangs_up(broker: Broker, topic: str, hang_up: HungUp) -> str | None:
    """The end of a sentence about the broker, or None if no cause shows. Nothing is left on ``topic``."""
    largest = max(hang_up.unanswered)
    try:
        if await _hangs_up_on(broker, topic, b"", retain=False):
            return f"hangs up when this user publishes to {topic}; see its access list"
        if await _hangs_up_on(broker, topic, b"", retain=True):
            return NO_RETAIN
        if await _hangs_up_on(broker, topic, bytes(max(largest.size - len(topic), 0)), retain=False):
            return (
                f"hangs up on a packet of about {largest.size:,} bytes, for {largest.topic}; "
                "raise its limit (in mosquitto, max_packet_size)"
            )
    except Unreachable:
        return None
    return None


async def _hangs_up_on(broker: Broker, topic: str, payload: bytes, *, retain: bool) -> bool:
    try:
        async with open_session(broker, lambda *_: None) as session:
            await session.publish({topic: payload}, retain=retain)
    except HungUp:
        return True
    return False
