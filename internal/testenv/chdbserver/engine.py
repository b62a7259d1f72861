"""Runs SQL on the ClickHouse engine of a chdb release: python3 engine.py PACKAGE_DIR DATA_DIR.

Each line of input is a JSON object with "sql" and "format". Each answer is a line
"ok SIZE ROWS_READ" or "error SIZE 0", and then SIZE bytes.
"""
import json
import os
import shutil
import sys
import types

package_dir, data_dir = sys.argv[1:]

# The engine reads standard input and may print, so the conversation moves to other descriptors.
requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

# Loads the extension without the package's __init__, which needs pandas and pyarrow.
sys.modules["chdb"] = types.ModuleType("chdb")
sys.modules["chdb"].__path__ = [os.path.join(package_dir, "chdb")]
from chdb import _chdb

connection = _chdb.connect(data_dir)
for line in requests:
    request = json.loads(line)
    try:
        result = connection.query(request["sql"], request["format"])
        if result.has_error():
            raise RuntimeError(result.error_message())
        status, body, read = b"ok", result.bytes(), result.storage_rows_read()
    except Exception as error:
        status, body, read = b"error", str(error).encode(), 0
    answers.write(b"%s %d %d\n%s" % (status, len(body), read, body))
    answers.flush()

shutil.rmtree(data_dir, ignore_errors=True)
os._exit(0)
