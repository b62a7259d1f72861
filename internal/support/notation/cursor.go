package notation

import "strings"

// cursor takes tokens off the front of a text.
type cursor struct{ rest string }

// skip drops any of the given characters, and reports whether there was one.
func (c *cursor) skip(characters string) bool {
	before := len(c.rest)
	c.rest = strings.TrimLeft(c.rest, characters)
	return len(c.rest) < before
}

// take drops a whole word, in either case, and reports whether it was there.
func (c *cursor) take(word string) bool {
	n := len(word)
	if len(c.rest) < n || !strings.EqualFold(c.rest[:n], word) || len(c.rest) > n && isLetter(c.rest[n]) {
		return false
	}
	c.rest = c.rest[n:]
	return true
}

func (c *cursor) digits() (digits string) {
	digits, c.rest = cutDigits(c.rest)
	return digits
}

// digitsAfter takes one of the separators and the digits after it, or else nothing.
func (c *cursor) digitsAfter(separators string) string {
	if len(c.rest) < 2 || !isDigit(c.rest[1]) || strings.IndexByte(separators, c.rest[0]) < 0 {
		return ""
	}
	c.rest = c.rest[1:]
	return c.digits()
}

func (c *cursor) word() (word string) {
	n := 0
	for n < len(c.rest) && isLetter(c.rest[n]) {
		n++
	}
	word, c.rest = c.rest[:n], c.rest[n:]
	return word
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// atoi converts a few digits.
func atoi(digits string) (n int) {
	for i := range len(digits) {
		n = n*10 + int(digits[i]-'0')
	}
	return n
}
