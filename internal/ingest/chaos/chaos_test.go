package chaos

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

func setting(t *testing.T, variable string, otherwise int) int {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	value, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return value
}

func faultCount(t *testing.T) int { return setting(t, "SALTLINE_CHAOS_FAULTS", 0) }

func TestChaosOnTheEmbeddedBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0, 1)
	r.suffer(slices.Concat(commonFaults(), clickHouseCuts(), kafkaCuts()), faultCount(t))
	r.check()
}

func TestChaosWithShardsGoingDownAndUp(t *testing.T) {
	testenv.Long(t)
	r := newRig(t, 0, 3)
	r.suffer(slices.Concat(commonFaults(), shardOutages(), kafkaCuts()), faultCount(t))
	r.check()
}

func TestChaosOnApacheKafka(t *testing.T) {
	r := newRig(t, 1, 2)
	r.suffer(slices.Concat(commonFaults(), shardOutages(), brokerKills()), faultCount(t))
	r.check()
}

func TestLeadersDieOnThreeApacheBrokers(t *testing.T) {
	r := newRig(t, 3, 1)
	r.suffer(brokerKills(), max(faultCount(t), 2))
	r.check()
}
