package console

import (
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/clickhouse/reshard"
)

func TestOnlyAnInterruptedMoveIsAProblem(t *testing.T) {
	for _, fine := range []reshard.Status{
		{}, {Move: &reshard.Move{Step: reshard.Done}}, {Move: &reshard.Move{Step: reshard.Copy}, MoveRunning: true},
	} {
		if problems := judgeShards(fine); problems != nil {
			t.Errorf("%+v: %v", fine, problems)
		}
	}
	problems := judgeShards(reshard.Status{Move: &reshard.Move{Step: reshard.Copy}})
	if len(problems) != 1 || !strings.Contains(problems[0].Text, "saltline shards resume") {
		t.Errorf("an interrupted move: %v", problems)
	}
}
