package access

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
)

const formatVersion = 1

// event is one record of the token topic: a token was made, or was revoked.
type event struct {
	Version int    `json:"version"`
	Create  *Token `json:"create,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
	Revoke  string `json:"revoke,omitempty"`

	digest digest
}

func creation(token Token, secret digest) event {
	return event{Version: formatVersion, Create: &token, SHA256: hex.EncodeToString(secret[:]), digest: secret}
}

func revocation(id string) event { return event{Version: formatVersion, Revoke: id} }

// newerFormatError stops a Store: the record that it cannot read may be a revocation.
type newerFormatError struct{ version int }

func (e newerFormatError) Error() string {
	return fmt.Sprintf("the token topic holds format version %d, and this build reads up to %d: upgrade saltline", e.version, formatVersion)
}

func decodeEvent(record []byte) (event, error) {
	var e event
	err := json.Unmarshal(record, &e) // fills in the version even if another field has changed type
	switch {
	case e.Version > formatVersion:
		return e, newerFormatError{e.Version}
	case err != nil:
		return e, err
	case e.Create == nil:
		return e, nil
	}
	sum, err := hex.DecodeString(e.SHA256)
	if err != nil || len(sum) != len(e.digest) {
		return e, fmt.Errorf("token %q has no valid hash", e.Create.ID)
	}
	e.digest = digest(sum)
	return e, e.Create.Validate()
}
