package sinks

import (
	"fmt"
	"strings"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/reading"
)

// decoderVersion must go up with any change to which values a record gives, or to the piece that they
// are in. Batches of every earlier version must still be rebuilt as they were: see [terms.decoder].
const decoderVersion = 2

// terms are all that decides how a batch treats its records, besides its id.
// They travel with the intent, so that neither the clock nor the settings of
// whoever recovers the batch decide anything.
type terms struct {
	version int
	rules   reading.Rules
	now     time.Time
	// splits is how many inserts share the rows of one shard and table partition. It is 0 until the batch is sealed.
	splits int
	// foldFrom is the first Kafka timestamp, in Unix seconds, of a record that may count as a resend.
	foldFrom int64
}

// never is a foldFrom that no record reaches.
const never = 1 << 40

const termsLayout = "d%d now=%d ways=%d values=%d tags=%d name=%d depth=%d earliest=%d ahead=%d keep=%d"

// foldLayout follows from version 2 on.
const foldLayout = " fold=%d"

// newTerms keeps whole seconds only, which is all that the text holds.
func newTerms(rules reading.Rules, now time.Time, foldFrom int64) terms {
	// A batch stays open after now, and must not refuse what arrives meanwhile as being ahead.
	rules.MaxAhead = max(rules.MaxAhead, 2*maxBuilderAge)
	rules.Earliest = rules.Earliest.Truncate(time.Second)
	rules.MaxAhead, rules.Retention = rules.MaxAhead.Truncate(time.Second), rules.Retention.Truncate(time.Second)
	if rules.KeepRepeats {
		rules.KeepRepeats, foldFrom = false, never
	}
	return terms{version: decoderVersion, rules: rules, now: now.Truncate(time.Second), foldFrom: foldFrom}
}

// decoder reads records as the release that made the batch did.
func (t terms) decoder() reading.Decoder {
	return reading.Decoder{Rules: &t.rules, Legacy: t.version == 1}
}

// tokenScope begins a batch's deduplication tokens. A topic's id can change in a broker upgrade, but a batch keeps the tokens of its release.
func (t terms) tokenScope(topic consumers.Topic) string {
	if t.version == 1 {
		return topic.ID.String()
	}
	return topic.Name
}

func (t terms) String() string {
	r := t.rules
	text := fmt.Sprintf(termsLayout, t.version, t.now.Unix(), t.splits, r.MaxValues, r.MaxTags, r.MaxNameBytes, r.MaxDepth,
		r.Earliest.Unix(), int64(r.MaxAhead/time.Second), int64(r.Retention/time.Second))
	if t.version > 1 {
		text += fmt.Sprintf(foldLayout, t.foldFrom)
	}
	return text
}

func parseTerms(text string) (t terms, err error) {
	var now, earliest, ahead, keep int64
	r := &t.rules
	rest := strings.NewReader(text)
	_, err = fmt.Fscanf(rest, termsLayout, &t.version, &now, &t.splits, &r.MaxValues, &r.MaxTags, &r.MaxNameBytes, &r.MaxDepth, &earliest, &ahead, &keep)
	if t.foldFrom = never; err == nil && t.version > 1 {
		_, err = fmt.Fscanf(rest, foldLayout, &t.foldFrom)
	}
	if err != nil || t.version < 1 || t.version > decoderVersion || t.splits < 1 {
		return t, fmt.Errorf("this release, with decoder %d, cannot rebuild a batch with the terms %q: "+
			"start the release that left it, stop that cleanly, and then change over", decoderVersion, text)
	}
	t.now, r.Earliest = time.Unix(now, 0), time.Unix(earliest, 0)
	r.MaxAhead, r.Retention = time.Duration(ahead)*time.Second, time.Duration(keep)*time.Second
	return t, nil
}
