"""Writes birth.bin and data.bin with pysparkplug, so that the tests read another encoder's bytes."""

import datetime

from pysparkplug import DataType as T
from pysparkplug import Metric
from pysparkplug._protobuf import Payload

NOW = 1790000000000
WHEN = datetime.datetime.fromtimestamp(1700000000.25, datetime.timezone.utc)
VALUES = {
    T.INT8: -128, T.INT16: -300, T.INT32: -70000, T.INT64: -(2**63),
    T.UINT8: 255, T.UINT16: 65535, T.UINT32: 2**32 - 1, T.UINT64: 2**64 - 1,
    T.FLOAT: 21.3, T.DOUBLE: 0.1 + 0.2, T.BOOLEAN: False, T.STRING: "007", T.DATETIME: WHEN,
    T.TEXT: "héllo", T.UUID: "a-b", T.BYTES: b"\x00\xff", T.FILE: b"file",
    T.INT8_ARRAY: (-23, 123), T.INT16_ARRAY: (-30000,), T.INT32_ARRAY: (-1, 315338746), T.INT64_ARRAY: (-(2**62),),
    T.UINT8_ARRAY: (250,), T.UINT16_ARRAY: (52360,), T.UINT32_ARRAY: (3293969225,), T.UINT64_ARRAY: (2**63 + 1,),
    T.FLOAT_ARRAY: (1.23, 89.341), T.DOUBLE_ARRAY: (12.354213,), T.BOOLEAN_ARRAY: (False, True, True),
    T.STRING_ARRAY: ("ABC", "", "z"), T.DATETIME_ARRAY: (WHEN,),
}

birth = Payload(timestamp=NOW, seq=0)
for kind, value in VALUES.items():
    birth.metrics.append(Metric(NOW, kind.name.lower(), kind, value=value, alias=int(kind)).to_pb(True))

# pysparkplug has no classes for data sets, templates or properties.
table = birth.metrics.add(name="table", alias=16, datatype=T.DATASET).dataset_value
table.columns.extend(["step", "note"])
table.types.extend([T.INT16, T.STRING])
for step, note in [(2**32 - 5, "cool"), (7, "heat")]:
    row = table.rows.add()
    row.elements.add(int_value=step)
    row.elements.add(string_value=note)
motor = birth.metrics.add(name="motor", alias=19, datatype=T.TEMPLATE).template_value
motor.template_ref = "Motor"
motor.metrics.add(name="torque", datatype=T.INT8, int_value=2**32 - 3)
motor.metrics.add(name="fan", datatype=T.TEMPLATE).template_value.metrics.add(name="on", datatype=T.BOOLEAN, boolean_value=True)
motor.parameters.add(name="poles", type=T.INT32, int_value=4)
stale = birth.metrics.add(name="stale", alias=40, datatype=T.DOUBLE, double_value=1).properties
stale.keys.extend(["engUnit", "Quality"])
stale.values.add(type=T.STRING, string_value="bar")
stale.values.add(type=T.INT32, int_value=500)
birth.metrics.add(name="online", alias=41, datatype=T.BOOLEAN, boolean_value=False)
birth.metrics.add(name="null", alias=42, datatype=T.INT32, is_null=True)
birth.metrics.add(name="transient", alias=43, datatype=T.INT32, int_value=1, is_transient=True)

data = Payload(timestamp=NOW, seq=1, metrics=birth.metrics)
for metric in data.metrics:
    metric.ClearField("name")
    metric.ClearField("datatype")
    for member in metric.template_value.metrics:
        member.ClearField("datatype")

birth.metrics.add(name="bdSeq", datatype=T.INT64, long_value=3)
birth.metrics.add(name="Node Control/Rebirth", datatype=T.BOOLEAN, boolean_value=False)
definition = birth.metrics.add(name="Motor", datatype=T.TEMPLATE).template_value
definition.is_definition = True
definition.metrics.add(name="torque", datatype=T.INT8, int_value=0)

for name, payload in [("birth.bin", birth), ("data.bin", data)]:
    with open(name, "wb") as file:
        file.write(payload.SerializeToString())
