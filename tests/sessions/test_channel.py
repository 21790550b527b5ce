import os
import queue
import threading

import pytest

from hairpin.harness.process.channel import CLOSED, Channel


def test_messages_arrive_whole_and_a_line_that_a_kill_cut_short_is_none():
    ends, hung_up = os.pipe(), threading.Event()
    writer = os.fdopen(ends[1], "wb")
    channel = Channel(os.fdopen(ends[0], "rb"), writer, hung_up.set)
    with pytest.raises(queue.Empty):
        channel.receive(0.01)
    messages = [None, "two\nlines", {"large": list(range(100_000))}, 0.1]

    def speak_and_die():
        for message in messages:
            channel.send(message)
        writer.write(b'{"cut')
        channel.hang_up()

    threading.Thread(target=speak_and_die).start()
    assert [channel.receive(60) for _ in range(6)] == [*messages, CLOSED, CLOSED]
    assert hung_up.wait(60)
    channel.close()
