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
      summary: A device's values over time
      description: In order of metric, then time. With `step`, each row sums up one series over one interval.
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/metric"
        - name: from
          in: query
          description: The start, included. A span before now such as `-1h` or `-7d`, an RFC 3339 time, a date in UTC, or a Unix epoch. The default is an hour before `to`, or before now.
          schema: {type: string, examples: [-15m, "2026-03-01T08:00:00Z"]}
        - name: to
          in: query
          description: The end, not included. Written like `from`, or `now`. By default there is none.
          schema: {type: string}
        - name: step
          in: query
          description: The length of an interval, from `1ms`. Intervals count from 1970 in UTC, and an empty one has no row.
          schema: {type: string, examples: [1m, 1d]}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: Values, or steps if `step` is given.
          headers: {Link: {$ref: "#/components/headers/Link"}}
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {oneOf: [{$ref: "#/components/schemas/Value"}, {$ref: "#/components/schemas/Step"}]}}
                  next: {$ref: "#/components/schemas/Next"}
            text/csv: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}

  /v1/latest:
    get:
      operationId: getLatest
      summary: The last value of each of a device's series
      description: Last by the device's own time, not by arrival.
      parameters:
        - $ref: "#/components/parameters/device"
        - $ref: "#/components/parameters/metric"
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
        default: {$ref: "#/components/responses/Error"}

  /v1/metrics:
    get:
      operationId: listMetrics
      summary: The names of a device's metrics, or of the whole fleet's
      parameters:
        - name: device
          in: query
          description: The device's exact id. By default, every device.
          schema: {type: string}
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
        - name: device
          in: query
          description: Only the one with exactly this id.
          schema: {type: string}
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
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A read or admin token from `saltline token create`. It is needed unless the console listens on loopback.

  parameters:
    device:
      name: device
      in: query
      required: true
      description: The device's exact id. One that is unknown has no rows.
      schema: {type: string, minLength: 1}
    metric:
      name: metric
      in: query
      description: Only this metric.
      schema: {type: string}
    limit:
      name: limit
      in: query
      description: The most rows in a page. A page of long texts may have fewer. CSV without a limit is not paged, but streams the whole result.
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
      schema: {type: string, enum: [json, csv], default: json}

  headers:
    Link:
      description: The next page, as `rel="next"`, if there is one.
      schema: {type: string}

  responses:
    Error:
      description: |
        - 400: a parameter is wrong.
        - 401: a token is needed, or this one is unknown.
        - 403: the token may not read, or a request without one does not name this machine.
        - 422: the query needs more than `query.timeout` or `query.memory`.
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
        ts: {type: string, format: date-time, description: "In UTC, to the nanosecond."}
        value: {type: [number, "null"], description: Null for text. A boolean is 0 or 1.}
        text: {type: string, description: "A text value, or the exact digits of an integer that a float cannot hold."}
        tags: {$ref: "#/components/schemas/Labels"}
    Step:
      type: object
      required: [device, metric, ts, count, min, max, avg, tags]
      properties:
        device: {type: string}
        metric: {type: string}
        ts: {type: string, format: date-time, description: The start of the interval.}
        count: {type: integer, description: "Values in the interval, text included."}
        min: {type: [number, "null"], description: Null if the interval holds only text.}
        max: {type: [number, "null"]}
        avg: {type: [number, "null"]}
        tags: {$ref: "#/components/schemas/Labels"}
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
