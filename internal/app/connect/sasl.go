package connect

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/saltline/saltline/internal/app/config"
)

// login returns the SASL mechanism of the settings, or nil for none.
func login(cfg config.SASL) (sasl.Mechanism, error) {
	user, password := cfg.User, cfg.Password.Reveal()
	switch cfg.Kind() {
	case config.SASLPlain:
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case config.SASLScramSHA256:
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case config.SASLScramSHA512:
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	case config.SASLOAuthBearer:
		return oauthBearer(cfg), nil
	case config.SASLMSKIAM:
		return mskIAM()
	}
	return nil, nil
}

func oauthBearer(cfg config.SASL) sasl.Mechanism {
	grant := clientcredentials.Config{ClientID: cfg.User, ClientSecret: cfg.Password.Reveal(), TokenURL: cfg.TokenURL, Scopes: cfg.Scopes}
	// The source keeps a token until shortly before it expires.
	tokens := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: dialTimeout}))
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		if cfg.TokenFile != "" {
			token, err := os.ReadFile(cfg.TokenFile)
			if err != nil {
				return oauth.Auth{}, fmt.Errorf("kafka.sasl.token_file: %w", err)
			}
			return oauth.Auth{Token: strings.TrimSpace(string(token)), Extensions: cfg.Extensions}, nil
		}
		token, err := tokens.Token()
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("get a token from kafka.sasl.token_url: %w", err)
		}
		return oauth.Auth{Token: token.AccessToken, Extensions: cfg.Extensions}, nil
	})
}

// mskIAM signs each login with what the AWS SDK finds: variables, a profile, or
// the role of the pod, task or instance. The SDK renews those that expire.
func mskIAM() (sasl.Mechanism, error) {
	sdk, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("kafka.sasl: load the AWS settings: %w", err)
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		found, err := sdk.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, fmt.Errorf("find AWS credentials: %w", err)
		}
		return aws.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken}, nil
	}), nil
}
