package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
)

// Resume sets the group's offsets, and returns them. They become those of the first
// records from the given time on or, if that is zero, those after the last that were relayed.
func Resume(ctx context.Context, cfg config.Config, from time.Time) (kadm.Offsets, error) {
	settings, err := settingsOf(cfg)
	if err != nil {
		return nil, err
	}
	client, err := connect.Kafka(ctx, cfg.Kafka)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	positions, err := openPositions(ctx, client, cfg.Kafka, settings)
	if err != nil {
		return nil, err
	}
	admin := kadm.NewClient(client)
	var offsets kadm.Offsets
	if from.IsZero() {
		offsets, err = positions.read(ctx)
	} else {
		listed, listErr := admin.ListOffsetsAfterMilli(ctx, from.UnixMilli(), settings.Topics...)
		offsets, err = listed.Offsets(), errors.Join(listErr, listed.Error())
	}
	if err != nil {
		return nil, err
	}
	if len(offsets) == 0 {
		return nil, fmt.Errorf("group %s has relayed nothing of these topics, and can start as it is", settings.Group)
	}

	// The commit comes first, because Kafka refuses it while a relay is running.
	committed, err := admin.CommitOffsets(ctx, settings.Group, offsets)
	if err = errors.Join(err, committed.Error()); errors.Is(err, kerr.UnknownMemberID) {
		return nil, fmt.Errorf("group %s has members: stop every relay first", settings.Group)
	} else if err != nil {
		return nil, fmt.Errorf("commit the offsets of group %s: %w", settings.Group, err)
	}
	return offsets, positions.write(ctx, client, offsets)
}
