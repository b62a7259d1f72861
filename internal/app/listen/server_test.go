package listen_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/testenv"
)

func TestEndpoints(t *testing.T) {
	mux, problem := http.NewServeMux(), errors.New("no broker")
	listen.Probes(mux, listen.NewRegistry(), func(context.Context) error { return problem })
	expect := func(path string, status int, text string) {
		t.Helper()
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		if answer.Code != status || !strings.Contains(answer.Body.String(), text) {
			t.Errorf("%s: %d %s", path, answer.Code, answer.Body)
		}
	}
	expect("/metrics", http.StatusOK, "go_goroutines")
	expect("/healthz", http.StatusOK, "ok")
	expect("/readyz", http.StatusServiceUnavailable, "no broker")
	problem = nil
	expect("/readyz", http.StatusOK, "ready")
}

func TestAStopLetsRequestsFinish(t *testing.T) {
	address := testenv.FreeAddr(t)
	listener, err := listen.TCP(t.Context(), address, "--listen")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := listen.TCP(t.Context(), address, "--listen"); err == nil || !strings.Contains(err.Error(), "another address with --listen") {
		t.Errorf("a second listener got %v", err)
	}

	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() {
		served <- listen.Serve(ctx, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			stop()
			testenv.Eventually(t, func() error {
				if conn, err := net.Dial("tcp", address); err == nil {
					return errors.Join(errors.New("still listening"), conn.Close())
				}
				return r.Context().Err()
			})
			_, _ = io.WriteString(w, "finished")
		}), slog.New(slog.DiscardHandler))
	}()
	answer, err := http.Get("http://" + address)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if body, _ := io.ReadAll(answer.Body); string(body) != "finished" {
		t.Errorf("got %q", body)
	}
	if err := <-served; err != nil {
		t.Error(err)
	}
}
