package access

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// Grant is what an authenticated sender may do. It is shared: do not change it.
type Grant struct {
	// Token has no ID when the sender was let in without one.
	Token
	valid  context.Context
	revoke context.CancelFunc
}

func newGrant(token Token) *Grant {
	valid, revoke := context.WithCancel(context.Background())
	return &Grant{Token: token, valid: valid, revoke: revoke}
}

// OnRevoke calls f once the token is revoked, unless stop is called first. It
// is for connections, which outlive their authentication.
func (g *Grant) OnRevoke(f func()) (stop func() bool) { return context.AfterFunc(g.valid, f) }

// index is the set of valid tokens that a sequence of events leaves.
type index struct {
	mu     sync.RWMutex
	grants map[digest]*Grant
	ids    map[string]digest
}

func newIndex() *index {
	return &index{grants: map[digest]*Grant{}, ids: map[string]digest{}}
}

func (x *index) apply(e event) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e.Create != nil {
		if _, known := x.ids[e.Create.ID]; !known {
			x.ids[e.Create.ID] = e.digest
			x.grants[e.digest] = newGrant(*e.Create)
		}
		return
	}
	// The id stays known, so that a repeated creation cannot bring it back.
	if d, known := x.ids[e.Revoke]; known && x.grants[d] != nil {
		x.grants[d].revoke()
		delete(x.grants, d)
	}
}

// keepOnly ends and forgets the valid tokens whose ids are not in the set.
func (x *index) keepOnly(ids map[string]bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for d, grant := range x.grants {
		if !ids[grant.ID] {
			grant.revoke()
			delete(x.grants, d)
			delete(x.ids, grant.ID)
		}
	}
}

func (x *index) lookup(secret string) *Grant {
	d := digestOf(secret)
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.grants[d]
}

func (x *index) list() []Token {
	x.mu.RLock()
	tokens := make([]Token, 0, len(x.grants))
	for _, grant := range x.grants {
		tokens = append(tokens, grant.Token)
	}
	x.mu.RUnlock()
	slices.SortFunc(tokens, func(a, b Token) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Device, b.Device), cmp.Compare(a.ID, b.ID))
	})
	return tokens
}
