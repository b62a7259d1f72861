package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/publisher"
)

// retryAfter is in whole seconds, which is all that the Influx clients read.
const retryAfter = "1"

// failure is an error with the status that answers it.
type failure struct {
	status int
	error
}

func unauthorized(err error) failure { return failure{access.Status(err), err} }

// problem is the body of every answer but success. InfluxDB 2 clients read code
// and message, and InfluxDB 1 clients read error.
type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Error   string `json:"error"`
	// Outcome is how much is stored: none, partial or unknown.
	Outcome string `json:"outcome"`
	*tally
}

type tally struct {
	Accepted int                `json:"accepted"`
	Rejected int                `json:"rejected"`
	Skipped  int                `json:"skipped_values"`
	Errors   []intake.Rejection `json:"errors,omitempty"`
}

func writeCounts(w http.ResponseWriter, counts intake.Counts) int {
	body := append(make([]byte, 0, 64), `{"accepted":`...)
	body = append(strconv.AppendInt(body, int64(counts.Accepted), 10), `,"rejected":0,"skipped_values":`...)
	body = append(strconv.AppendInt(body, int64(counts.Skipped), 10), "}\n"...)
	w.Header()["Content-Type"] = []string{"application/json"}
	_, _ = w.Write(body)
	return http.StatusOK
}

// writeRejections answers a body that had bad readings. The message starts with prefix.
func writeRejections(w http.ResponseWriter, r intake.Outcome, prefix string) int {
	first := r.Rejections[0]
	message := fmt.Sprintf("%s%d stored, %d rejected; line %d: %s", prefix, r.Accepted, r.Rejected, first.Line, first.Reason)
	p := newProblem(http.StatusBadRequest, message)
	if p.tally = (&tally{r.Accepted, r.Rejected, r.Skipped, r.Rejections}); r.Accepted > 0 {
		p.Outcome = "partial"
	}
	return writeJSON(w, http.StatusBadRequest, p)
}

// writeKept answers a webhook whose bad readings are now a dead letter. That is a
// success, since a network server turns off a webhook that keeps failing.
func writeKept(w http.ResponseWriter, r intake.Outcome) int {
	return writeJSON(w, http.StatusAccepted, struct {
		tally
		Message string `json:"message"`
	}{tally{Accepted: r.Accepted, Rejected: r.Rejected, Skipped: r.Skipped}, "kept as a dead letter: " + r.Reason.Error()})
}

func writeFailure(w http.ResponseWriter, err error) int {
	status := statusOf(err)
	switch status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", retryAfter)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="saltline"`)
	}
	return writeJSON(w, status, newProblem(status, err.Error()))
}

// statusOf never gives 429 for overload, since Telegraf's InfluxDB 1 output drops its batch on that.
func statusOf(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.status
	}
	if _, ok := errors.AsType[intake.ForbiddenError](err); ok {
		return http.StatusForbidden
	}
	switch {
	case errors.Is(err, publisher.ErrOutcomeUnknown):
		return http.StatusGatewayTimeout
	case errors.Is(err, intake.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusServiceUnavailable
}

func newProblem(status int, message string) problem {
	p := problem{Code: "invalid", Message: message, Error: message, Outcome: "none"}
	switch status {
	case http.StatusUnauthorized:
		p.Code = "unauthorized"
	case http.StatusForbidden:
		p.Code = "forbidden"
	case http.StatusNotFound:
		p.Code = "not found"
	case http.StatusMethodNotAllowed:
		p.Code = "method not allowed"
	case http.StatusRequestEntityTooLarge:
		p.Code = "request too large"
	case http.StatusUnsupportedMediaType:
		p.Code = "unsupported media type"
	case http.StatusServiceUnavailable, http.StatusRequestTimeout:
		p.Code = "unavailable"
	case http.StatusGatewayTimeout:
		p.Code, p.Outcome = "unavailable", "unknown"
	}
	return p
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) int {
	text, _ := json.Marshal(body) // These are only strings and numbers.
	text = append(text, '\n')
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(text) // A sender that has left needs no answer.
	return status
}
