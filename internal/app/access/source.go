package access

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MarkSource writes the token's limits in front of the source of a dead letter, as in
// `device="a" mqtt:fleet`. Which devices a letter names is known only once it can be
// read, so its replay must be held to the limits that its sender had.
func (t *Token) MarkSource(source string) string {
	switch {
	case t.Device != "":
		return fmt.Sprintf("device=%q %s", t.Device, source)
	case t.Prefix != "":
		return fmt.Sprintf("prefix=%q %s", t.Prefix, source)
	}
	return source
}

// UnmarkSource undoes [Token.MarkSource]. The token has only its limits.
func UnmarkSource(marked string) (limits Token, source string, err error) {
	kind, rest, _ := strings.Cut(marked, "=")
	if kind != "device" && kind != "prefix" {
		return Token{}, marked, nil
	}
	quoted, err := strconv.QuotedPrefix(rest)
	if err != nil {
		return Token{}, "", errors.New("the source was cut short, so the limits of the sender's token are unknown")
	}
	if kind == "device" {
		limits.Device, err = strconv.Unquote(quoted)
	} else {
		limits.Prefix, err = strconv.Unquote(quoted)
	}
	return limits, strings.TrimPrefix(rest[len(quoted):], " "), err
}
