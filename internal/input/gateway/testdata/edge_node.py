"""A Sparkplug edge node on pysparkplug and Paho. Usage: edge_node.py HOST:PORT tcp|websocket.

It is born, sends by name, sends an alias that it has not announced, answers
the rebirth request, and on a line of input dies without a word.
"""

import os
import sys
import threading

import pysparkplug as psp

host, port = sys.argv[1].split(":")
client = psp.Client("edge", transport_config=psp.WSConfig() if sys.argv[2] == "websocket" else None)
asked = threading.Event()


def on_command(_, message):
    if [(m.name, m.value) for m in message.payload.metrics] == [("Node Control/Rebirth", True)]:
        asked.set()


def metric(name, value, alias=None):
    return psp.Metric(psp.get_current_timestamp(), name, psp.DataType.INT16, value=value, alias=alias)


def publish(kind, payload, metric_):
    topic = psp.Topic(message_type=kind, group_id="plant", edge_node_id="edge", device_id="pump")
    client.publish(psp.Message(topic, payload(psp.get_current_timestamp(), 0, (metric_,)), psp.QoS.AT_MOST_ONCE, False))


node = psp.EdgeNode("plant", "edge", [metric("load", 1)], client, on_command)
node.register(psp.Device("pump", [metric("rpm", 2)]))
node.connect(host, port=int(port))
input()  # The test has seen the births.
node.update_device("pump", [metric("rpm", -3)])
publish(psp.MessageType.DDATA, psp.DData, metric(None, -4, alias=7))
asked.wait()
publish(psp.MessageType.DBIRTH, psp.DBirth, metric("flow", 5, alias=7))
input()
os._exit(0)
