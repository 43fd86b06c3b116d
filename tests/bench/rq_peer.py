"""Enqueues each line of stdin for RQ; with `work`, runs them. A job only prints its line."""
import os
import sys

from redis import Redis
from rq import Queue, Worker

connection = Redis(host="127.0.0.1", port=int(os.environ["PORT"]))
queue = Queue(connection=connection)
if sys.argv[1:] == ["work"]:
    Worker([queue], connection=connection).work(burst=True, logging_level="ERROR")
else:
    queue.enqueue_many([Queue.prepare_data("os.write", (1, line)) for line in sys.stdin.buffer])
