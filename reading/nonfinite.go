package reading

import (
	"strings"

	"github.com/saltline/saltline/internal/support/borrow"
)

// NullNonFinite gives a copy of data with null for each bare NaN or Infinity.
// JSON forbids them, but Python and many a firmware write them for a failed sensor.
func NullNonFinite(data []byte) (mended []byte, changed bool) {
	copied, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && strings.IndexByte("nNiI+-", c) >= 0:
			end := i + 1
			for end < len(data) && data[end]|0x20-'a' < 26 {
				end++
			}
			if isNonFinite(borrow.String(data[i:end])) {
				mended, copied = append(append(mended, data[copied:i]...), "null"...), end
			}
			i = end - 1
		}
	}
	if copied == 0 {
		return data, false
	}
	return append(mended, data[copied:]...), true
}
