package connect_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

// brokerThatWants starts a broker with a mechanism that kfake lacks. It accepts the logins that hold every part.
func brokerThatWants(t *testing.T, mechanism, answer string, parts []string, options ...kfake.Opt) config.Kafka {
	broker, cfg := testenv.PrivateKafka(t, options...)
	broker.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if request.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return response, nil, true
	})
	broker.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.SASLAuthBytes = []byte(answer)
		for _, part := range parts {
			if !strings.Contains(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), part) {
				response.ErrorCode = kerr.SaslAuthenticationFailed.Code
			}
		}
		return response, nil, true
	})
	return cfg
}

func TestOAuthWithClientCredentials(t *testing.T) {
	t.Parallel()
	var issued atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "pipeline" || secret != "sesame" || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
			return
		}
		issued.Add(1)
		fmt.Fprint(w, `{"access_token":"good","expires_in":3600}`)
	}))
	t.Cleanup(provider.Close)
	cfg := brokerThatWants(t, "OAUTHBEARER", "", []string{"auth=Bearer good\x01logicalCluster=lkc-1\x01"})
	cfg.SASL = config.SASL{
		Mechanism: "OAUTHBEARER", User: "pipeline", Password: "sesame", TokenURL: provider.URL,
		Scopes: []string{"kafka"}, Extensions: map[string]string{"logicalCluster": "lkc-1"},
	}
	testenv.Must(t, cfg.SASL.Validate())
	if expectRoundTrip(t, cfg); issued.Load() != 1 {
		t.Errorf("one client's connections took %d tokens", issued.Load())
	}
	cfg.SASL.Password = "not-sesame"
	expectRefusal(t, cfg, "invalid_client")
}

func TestOAuthReadsItsFileAtEachLogin(t *testing.T) {
	t.Parallel()
	cfg := brokerThatWants(t, "OAUTHBEARER", "", []string{"auth=Bearer good\x01"})
	cfg.SASL = config.SASL{Mechanism: config.SASLOAuthBearer, TokenFile: filepath.Join(t.TempDir(), "token")}
	expectRefusal(t, cfg, "kafka.sasl.token_file")
	testenv.Must(t, os.WriteFile(cfg.SASL.TokenFile, []byte("expired\n"), 0o600))
	dial := dialer(t, cfg)
	if err := dial(); err == nil || !strings.Contains(err.Error(), "SASL_AUTHENTICATION_FAILED") {
		t.Errorf("with an expired token: %v", err)
	}
	testenv.Must(t, os.WriteFile(cfg.SASL.TokenFile, []byte("good\n"), 0o600))
	testenv.Must(t, dial())
}

func TestMSKIAM(t *testing.T) {
	// The SDK must look at nothing but these variables.
	missing := filepath.Join(t.TempDir(), "missing")
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": missing, "AWS_SHARED_CREDENTIALS_FILE": missing,
		"AWS_REGION": "eu-north-1", "AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "sesame", "AWS_SESSION_TOKEN": "session",
	} {
		t.Setenv(name, value)
	}
	certificate := testenv.NewCertificate(t)
	cfg := brokerThatWants(t, "AWS_MSK_IAM", `{"version":"2020_10_22"}`,
		[]string{`"x-amz-credential":"AKIDTEST/`, "/eu-north-1/kafka-cluster/", `"x-amz-security-token":"session"`, `"x-amz-signature"`},
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate.Pair}}))
	cfg.SASL.Mechanism = "AWS_MSK_IAM"
	testenv.Must(t, cfg.SASL.Validate())
	expectRefusal(t, cfg, "failed to verify certificate") // TLS is on without being asked for.
	cfg.TLS.CAFile = certificate.CertFile
	expectRoundTrip(t, cfg)

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	expectRefusal(t, cfg, "find AWS credentials")
}
