package sinks

// A batch's buffers are tens of megabytes. Left to the collector, they go back to the
// system and are faulted in again, which costs as much as filling them. So they are reused.

// spares holds up to its capacity of things for reuse. Unlike a [sync.Pool], it keeps them across collections.
type spares[T any] chan *T

func (s spares[T]) take() *T {
	select {
	case spare := <-s:
		return spare
	default:
		return new(T)
	}
}

func (s spares[T]) give(spare *T) {
	select {
	case s <- spare:
	default:
	}
}

// refit returns count items to be overwritten, in the array of old if that is at most four times too large.
// A new array has a sixteenth to spare, so that a slightly larger batch fits too.
func refit[T any](old []T, count int) []T {
	if count > cap(old) || count < cap(old)/4 {
		return make([]T, count, count+count/16)
	}
	return old[:count]
}

// takeColumns waits for a batch that is being sent, so as to reuse its memory and not take more.
func (s *ClickHouse) takeColumns() *columns {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.columns.take()
}
