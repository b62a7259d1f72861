package mapping

import (
	"testing"
)

func TestALeftoverHoldsNoStoredReading(t *testing.T) {
	route, err := newSet(t, Config{Name: "logger", Each: "rows"}).Named("logger")
	if err != nil {
		t.Fatal(err)
	}
	for body, want := range map[string]string{
		`{"device":"a","bad":1} {"device":"a","v":2} {"device":"a","bad":3}`:         `{"device":"a","bad":1}` + "\n" + `{"device":"a","bad":3}`,
		`{"rows": [{"bad":1},{"v":2}, {"bad":3}] ,"device":"a"}`:                     `{"rows": [{"bad":1},{"bad":3}] ,"device":"a"}`,
		`[{"device":"a","rows":[{"v":NaN,"w":1},{"bad":2}]},{"rows":[{"bad":3},4]}]`: `{"device":"a","rows":[{"bad":2}]}` + "\n" + `{"rows":[{"bad":3},4]}`,
	} {
		var rd Reader
		var left Leftover
		for r, err := range rd.Read(route, []byte(body)) {
			if err != nil || r.Values[0].Name == "bad" {
				left.Add(&rd)
			}
		}
		if got := left.Payload([]byte(body), true); string(got) != want {
			t.Errorf("%s\n got %s\nwant %s", body, got, want)
		}
	}
}
