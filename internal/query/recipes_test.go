package query_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/testenv"
)

// checkRecipes holds the SQL of the manual to the same calculation as the steps.
func checkRecipes(s store, all fleet) {
	page, err := os.ReadFile("../../docs/querying.md")
	testenv.Must(s.t, err)
	_, section, _ := strings.Cut(string(page), "\n## Counters, time-weighted means, gaps and pivots\n")
	section, _, _ = strings.Cut(section, "\n## ")
	recipes := regexp.MustCompile("(?s)```sql\n(.*?)\n```").FindAllStringSubmatch(section, -1)

	const from, to = "2025-10-26 00:00:00", "2025-11-01 00:00:00"
	// As Grafana's ClickHouse data source expands its macros.
	expand := strings.NewReplacer("saltline.", s.cluster.Database+".", "$__interval_s", "3600",
		"$__fromTime", "toDateTime('"+from+"', 'UTC')", "$__toTime", "toDateTime('"+to+"', 'UTC')")
	cases := []struct {
		step, zone string
		fill       query.Fill
		// columns gives the "metric figure" that each column holds.
		columns map[string]string
	}{
		{"1d", "Asia/Kolkata", "", map[string]string{"count": "power count", "min": "power min", "max": "power max", "avg": "power avg", "sum": "power sum", "first": "power first", "last": "power last"}},
		{"1mo", "Europe/Berlin", "", map[string]string{"kwh": "kwh max", "power": "power avg"}},
		{"1d", "Europe/Berlin", "", map[string]string{"increase": "kwh increase", "rate": "kwh rate", "twa": "kwh twa", "integral": "kwh integral"}},
		{"1h", "UTC", "", map[string]string{"increase": "kwh increase", "rate": "kwh rate", "twa": "kwh twa", "integral": "kwh integral"}},
		{"1h", "UTC", query.FillNull, map[string]string{"mean": "kwh avg"}},
		{"1h", "UTC", query.FillPrevious, map[string]string{"previous": "kwh avg"}},
		{"1h", "UTC", query.FillLinear, map[string]string{"linear": "kwh avg"}},
	}
	// The last recipe has a column for each way to fill.
	recipes = append(recipes, recipes[len(recipes)-1], recipes[len(recipes)-1])
	if len(recipes) != len(cases) {
		s.t.Fatalf("the manual has %d recipes, and %d are checked", len(recipes), len(cases))
	}
	for i, c := range cases {
		request := query.Request{From: from, To: to, Step: c.step, Timezone: c.zone, Fill: c.fill}
		if c.columns["twa"] != "" {
			request.Aggregates = "twa"
		}
		s.checkRecipe(expand.Replace(recipes[i][1]), all, request, c.columns)
	}
}

func (s store) checkRecipe(recipe string, all fleet, request query.Request, columns map[string]string) {
	zone, _ := time.LoadLocation(request.Timezone)
	want := all.expected(s.t, request)
	var (
		selected []string
		figures  [][]string
	)
	for column, figure := range columns {
		selected, figures = append(selected, fmt.Sprintf("ifNull(toString(`%s`), 'null')", column)), append(figures, strings.Fields(figure))
	}
	rows, err := s.cluster.Conn().Query(s.t.Context(), fmt.Sprintf("SELECT toDateTime(time), tags['phase'], [%s] FROM (%s)", strings.Join(selected, ", "), recipe))
	testenv.Must(s.t, err)
	defer rows.Close()
	for rows.Next() {
		var (
			start  time.Time
			phase  string
			values []string
		)
		testenv.Must(s.t, rows.Scan(&start, &phase, &values))
		key := func(metric string) string {
			return "meter-1," + metric + "," + phase + "," + start.In(zone).Format(time.RFC3339)
		}
		for i, figure := range figures {
			// In SQL, a gap at the edge of the range has nothing to be filled from.
			if request.Fill != "" && values[i] == "null" && want[key(figure[0])]["count"] == 0 && !all.surrounds("meter-1,kwh,"+phase, start, request) {
				continue
			}
			if !agrees(values[i], want[key(figure[0])], figure[1]) {
				s.t.Fatalf("%s\n%s has the %s %s, want %v", recipe, key(figure[0]), figure[1], values[i], want[key(figure[0])])
			}
		}
		for _, figure := range figures {
			delete(want, key(figure[0]))
		}
	}
	testenv.Must(s.t, rows.Err())
	for key := range want {
		if strings.HasPrefix(key, "meter-1,"+figures[0][0]) {
			s.t.Fatalf("%s\nlacks %s", recipe, key)
		}
	}
}

// surrounds reports whether a series has readings within the request's range, which is in UTC, on both sides of a time.
func (f fleet) surrounds(series string, at time.Time, r query.Request) bool {
	var earlier, later bool
	for _, s := range f[series] {
		if written := s.at.Format(time.DateTime); written >= r.From && written < r.To {
			earlier, later = earlier || s.at.Before(at), later || s.at.After(at)
		}
	}
	return earlier && later
}
