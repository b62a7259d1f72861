openapi: 3.1.0
info:
  title: saltline query API
  version: "1"
  description: |
    Reads what is stored about devices. `saltline console` and `saltline up` serve it.

    A series is a device, a metric and a set of tags. No answer mixes two series.
    An answer may be a second old, as readers who ask the same share it.
servers:
  - url: /
security:
  - {}
  - token: []

paths:
  /v1/series:
    get:
      operationId: getSeries
      summary: Devices' values over time
      description: |
        Needs `device` or `site`. Rows are in order of device, metric and time, or with `wide` of device and time.
        With `step`, each row sums up one series over one interval.
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/metric"
        - name: from
          in: query
          description: The start, included. A span before now such as `-1h` or `-7d`, an RFC 3339 time, a date, or a Unix epoch. The default is an hour before `to`, or before now.
          schema: {type: string, examples: [-15m, "2026-03-01T08:00:00Z"]}
        - name: to
          in: query
          description: The end, not included. Written like `from`, or `now`. By default there is none.
          schema: {type: string}
        - $ref: "#/components/parameters/timezone"
        - name: step
          in: query
          description: The length of an interval, from `1ms`, or calendar weeks (`w`), months (`mo`) or years (`y`). Days and longer steps start at midnight in `timezone`.
          schema: {type: string, examples: [1m, 1d, 1mo]}
        - name: agg
          in: query
          description: The figures of each step. The default is `count,min,max,avg`, and with `wide` it is `avg`.
          explode: false
          schema: {type: array, items: {type: string, enum: [count, min, max, avg, sum, first, last, increase, rate, twa, integral]}}
        - name: fill
          in: query
          description: Gives a row to each step with no readings, up to now, and says what its `min`, `max`, `avg`, `first` and `last` are.
          schema: {type: string, enum: [previous, linear, "null"]}
        - name: wide
          in: query
          description: Gives each metric a column, of at most 500.
          schema: {type: boolean, default: false}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Values, steps if `step` is given, or wide rows.
          headers: {Link: {$ref: "#/components/headers/Link"}, Saltline-Notice: {description: The same as `notice`., schema: {type: string}}}
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {anyOf: [{$ref: "#/components/schemas/Value"}, {$ref: "#/components/schemas/Step"}, {$ref: "#/components/schemas/Wide"}]}}
                  notice: {type: string, description: "On the first page, if the answer lacks raw readings that have expired, or a shard is catching up."}
                  next: {$ref: "#/components/schemas/Next"}
            text/csv: {schema: {type: string}}
            application/vnd.apache.parquet: {}
        default: {$ref: "#/components/responses/Error"}

  /v1/latest:
    get:
      operationId: getLatest
      summary: The last value of each series
      description: Last by the device's own time, not by arrival. A reading dated in the future does not hide those that arrive after it. Needs `device` or `site`.
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/metric"
        - $ref: "#/components/parameters/timezone"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: One value for each series.
          headers: {Link: {$ref: "#/components/headers/Link"}}
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Value"}}
                  next: {$ref: "#/components/schemas/Next"}
            text/csv: {schema: {type: string}}
            application/vnd.apache.parquet: {}
        default: {$ref: "#/components/responses/Error"}

  /v1/metrics:
    get:
      operationId: listMetrics
      summary: The names of a device's metrics, or of the whole fleet's
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Metrics, in order.
          headers: {Link: {$ref: "#/components/headers/Link"}}
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Metric"}}
                  next: {$ref: "#/components/schemas/Next"}
            text/csv: {schema: {type: string}}
            application/vnd.apache.parquet: {}
        default: {$ref: "#/components/responses/Error"}

  /v1/devices:
    get:
      operationId: listDevices
      summary: The devices that have readings or were imported
      parameters:
        - name: search
          in: query
          description: Only those whose id, name or site contain each of these words, whatever the case and accents.
          schema: {type: string}
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Devices, in order of id.
          headers: {Link: {$ref: "#/components/headers/Link"}}
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Device"}}
                  next: {$ref: "#/components/schemas/Next"}
            text/csv: {schema: {type: string}}
            application/vnd.apache.parquet: {}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A read or admin token from `saltline token create`. It is needed unless the console listens on loopback. One that is limited to a device or a prefix sees no other device.

  parameters:
    device:
      name: device
      in: query
      description: A device's exact id. Repeat it for several. One that is unknown has no rows.
      schema: {type: array, items: {type: string, minLength: 1}}
    site:
      name: site
      in: query
      description: Also the devices that were imported with exactly this site.
      schema: {type: string}
    timezone:
      name: timezone
      in: query
      description: The zone of steps, of dates in `from` and `to`, and of the rows' times.
      schema: {type: string, default: UTC, examples: [Europe/Berlin]}
    metric:
      name: metric
      in: query
      description: Only this metric.
      schema: {type: string}
    limit:
      name: limit
      in: query
      description: The most rows in a page. A page of long texts may have fewer. CSV and Parquet without a limit are not paged, but stream the whole result.
      schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}
    cursor:
      name: cursor
      in: query
      description: The `next` of the page before. Keep the other parameters as they were.
      schema: {type: string}
    format:
      name: format
      in: query
      description: In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front.
      schema: {type: string, enum: [json, csv, parquet], default: json}

  headers:
    Link:
      description: The next page, as `rel="next"`, if there is one.
      schema: {type: string}

  responses:
    Error:
      description: |
        - 400: a parameter is wrong.
        - 401: a token is needed, or this one is unknown.
        - 403: the token may not read, or not this device, or a request without one does not name this machine.
        - 422: the query needs more than `query.timeout` or `query.memory`, or has too many devices, metrics or steps.
        - 429: more than `query.concurrency` different queries are running.
        - 503: ClickHouse cannot answer, or the tokens cannot be read.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string, description: What happened and what to do.}

  schemas:
    Next:
      type: string
      description: The cursor of the next page. The last page has none.
    Labels:
      type: object
      additionalProperties: {type: string}
    Value:
      type: object
      required: [device, metric, ts, value, text, tags]
      properties:
        device: {type: string}
        metric: {type: string}
        ts: {type: string, format: date-time, description: "In `timezone`, to the nanosecond."}
        value: {type: [number, "null"], description: Null for text. A boolean is 0 or 1.}
        text: {type: string, description: "A text value, or the exact digits of an integer that a float cannot hold."}
        tags: {$ref: "#/components/schemas/Labels"}
    Step:
      type: object
      description: It has the figures that `agg` names. One that is not known is null.
      required: [device, metric, ts, tags]
      properties:
        device: {type: string}
        metric: {type: string}
        ts: {type: string, format: date-time, description: The start of the interval.}
        count: {type: integer, description: "Values in the interval, text included."}
        min: {type: [number, "null"], description: Null if the interval holds only text.}
        max: {type: [number, "null"]}
        avg: {type: [number, "null"]}
        sum: {type: [number, "null"]}
        first: {type: [number, "null"], description: The interval's earliest number.}
        last: {type: [number, "null"]}
        increase: {type: [number, "null"], description: "A counter's growth, spread evenly between two readings. After a reset, the new value is the increase."}
        rate: {type: [number, "null"], description: The increase for each second.}
        twa: {type: [number, "null"], description: The time-weighted average. Each value holds until the next.}
        integral: {type: [number, "null"], description: Value times seconds. Each value holds until the next.}
        tags: {$ref: "#/components/schemas/Labels"}
    Wide:
      type: object
      description: A reading or a step. It has a member for each metric, or with several figures `METRIC_FIGURE`.
      required: [device, ts, tags]
      properties:
        device: {type: string}
        ts: {type: string, format: date-time}
        tags: {$ref: "#/components/schemas/Labels"}
      additionalProperties: {type: [number, string, "null"]}
    Metric:
      type: object
      required: [metric]
      properties:
        metric: {type: string}
    Device:
      type: object
      required: [device, name, site, attributes]
      properties:
        device: {type: string}
        name: {type: string, description: "Like site and attributes, from `saltline devices import`."}
        site: {type: string}
        attributes: {$ref: "#/components/schemas/Labels"}
