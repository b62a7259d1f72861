package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// The SASL mechanisms.
const (
	SASLPlain       = "plain"
	SASLScramSHA256 = "scram-sha-256"
	SASLScramSHA512 = "scram-sha-512"
	SASLOAuthBearer = "oauthbearer"
	SASLMSKIAM      = "aws-msk-iam"
)

// SASL is a login to Kafka.
type SASL struct {
	Mechanism  string            `key:"mechanism" doc:"One of plain, scram-sha-256, scram-sha-512, oauthbearer and aws-msk-iam. Empty means no authentication. aws-msk-iam turns TLS on, and finds its credentials as the AWS CLI does."`
	User       string            `key:"user" doc:"User name, or for oauthbearer the client id."`
	Password   Secret            `key:"password" doc:"Password, or for oauthbearer the client secret."`
	TokenURL   string            `key:"token_url" doc:"For oauthbearer: the endpoint that gives tokens for the client id and secret."`
	TokenFile  string            `key:"token_file" doc:"For oauthbearer, instead of token_url: a file that another program keeps a token in. It is read at each login."`
	Scopes     []string          `key:"scopes" doc:"For oauthbearer: the scopes to ask token_url for."`
	Extensions map[string]string `key:"extensions" doc:"For oauthbearer: SASL extensions, such as Confluent Cloud's logicalCluster and identityPoolId."`
}

// Kind returns the mechanism as the constants spell it. Kafka's spelling, such as AWS_MSK_IAM, is taken too.
func (s SASL) Kind() string { return strings.ReplaceAll(strings.ToLower(s.Mechanism), "_", "-") }

// Validate implements the check that follows loading.
func (s SASL) Validate() error {
	anyLogin, wholeLogin := s.User != "" || s.Password != "", s.User != "" && s.Password != ""
	if s.Kind() != SASLOAuthBearer && len(s.TokenURL)+len(s.TokenFile)+len(s.Scopes)+len(s.Extensions) > 0 {
		return errors.New("mechanism: must be oauthbearer along with token_url, token_file, scopes or extensions")
	}
	switch s.Kind() {
	case "":
		if anyLogin {
			return errors.New("mechanism: must be set along with a user or a password")
		}
	case SASLPlain, SASLScramSHA256, SASLScramSHA512:
		if !wholeLogin {
			return errors.New("mechanism: needs both a user and a password")
		}
	case SASLOAuthBearer:
		if s.TokenFile != "" && s.TokenURL == "" && !anyLogin {
			return nil
		}
		if s.TokenFile != "" || s.TokenURL == "" || !wholeLogin {
			return errors.New("mechanism: oauthbearer needs either token_url, user and password, or token_file alone")
		}
		if address, err := url.Parse(s.TokenURL); err != nil || address.Host == "" || address.User != nil {
			return errors.New("token_url: must be a URL such as https://login.example.com/oauth2/token, with no password in it")
		}
	case SASLMSKIAM:
		if anyLogin {
			return errors.New("mechanism: aws-msk-iam takes no user or password; give the process a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
	default:
		return fmt.Errorf("mechanism: %q is not plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam", s.Mechanism)
	}
	return nil
}
