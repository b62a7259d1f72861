package queryapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/saltline/saltline/internal/query"
)

const defaultLimit = 1000

var contentTypes = map[query.Format]string{query.JSON: "application/json", query.CSV: "text/csv; charset=utf-8", query.Parquet: "application/vnd.apache.parquet"}

// route is one kind of question. The device is a parameter and not part of the
// path, as an id may be ".." or hold a slash, which proxies and browsers rewrite.
type route struct {
	kind       query.Kind
	parameters []string
}

func routes() []route {
	paged := func(own ...string) []string { return append(own, "limit", "cursor", "format") }
	return []route{
		{query.Series, paged("device", "site", "metric", "from", "to", "timezone", "step", "agg", "fill", "wide")},
		{query.Latest, paged("device", "site", "metric", "timezone")},
		{query.Metrics, paged("device", "site")},
		{query.Devices, paged("search", "device", "site")},
	}
}

func (r route) path() string { return "/v1/" + string(r.kind) }

// question is everything that decides an answer.
type question struct {
	query.Request
	format query.Format
	// whole asks for every page in one response, and continued marks the pages after its first.
	whole, continued bool
}

// parse refuses what it does not know: a misspelled filter would otherwise give a wrong answer.
func (r route) parse(rawQuery string) (question, error) {
	given, err := url.ParseQuery(rawQuery)
	if err != nil {
		return question{}, fmt.Errorf("percent-encode the parameters: %w", err)
	}
	for name, values := range given {
		if !slices.Contains(r.parameters, name) {
			return question{}, fmt.Errorf("%s has no parameter %.40q, only %s", r.path(), name, strings.Join(r.parameters, ", "))
		}
		if len(values) > 1 && name != "device" {
			return question{}, fmt.Errorf("give %s only once", name)
		}
	}
	q := question{format: cmp.Or(query.Format(given.Get("format")), query.JSON), Request: query.Request{
		Kind: r.kind, MoreDevices: given["device"], Site: given.Get("site"), Metric: given.Get("metric"), Search: given.Get("search"),
		From: given.Get("from"), To: given.Get("to"), Timezone: given.Get("timezone"), Cursor: given.Get("cursor"),
		Step: given.Get("step"), Aggregates: given.Get("agg"), Fill: query.Fill(given.Get("fill")),
	}}
	if given.Has("wide") {
		if q.Wide, err = strconv.ParseBool(cmp.Or(given.Get("wide"), "true")); err != nil {
			return question{}, errors.New("wide must be true or false")
		}
	}
	switch {
	case contentTypes[q.format] == "":
		return question{}, fmt.Errorf("format must be parquet, json or csv, not %.40q", q.format)
	case given.Has("limit"):
		if q.Limit, err = strconv.Atoi(given.Get("limit")); err != nil || q.Limit == 0 {
			return question{}, fmt.Errorf("limit must be a number from 1 to %d", query.MaxRows)
		}
	case q.format != query.JSON:
		// A file has no place to say that it is only the first page.
		q.whole = true
	default:
		q.Limit = defaultLimit
	}
	return q, q.Validate()
}
