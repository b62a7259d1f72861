package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/saltline/saltline/internal/input/files"
)

const (
	redrawEvery = 200 * time.Millisecond
	barWidth    = 24
	clearLine   = "\r\x1b[K"
)

// progressBar keeps a bar on the last line of a terminal.
type progressBar struct {
	sender   *files.Sender
	terminal io.Writer
	total    int64
	began    time.Time

	mu      sync.Mutex // orders the bar and other output
	stopped chan struct{}
	drawing sync.WaitGroup
}

// showProgress draws how far s is through total bytes, which is 0 if unknown, until stop. With
// no terminal it draws nothing.
func showProgress(s *files.Sender, terminal io.Writer, total int64) *progressBar {
	p := &progressBar{sender: s, terminal: terminal, total: total, began: time.Now(), stopped: make(chan struct{})}
	if terminal == nil {
		return p
	}
	p.drawing.Go(func() {
		for ticks := time.Tick(redrawEvery); ; {
			select {
			case <-ticks:
				p.above(func() { fmt.Fprint(terminal, p.line(time.Since(p.began))) })
			case <-p.stopped:
				p.above(func() {})
				return
			}
		}
	})
	return p
}

// above clears the bar for as long as write takes.
func (p *progressBar) above(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal != nil {
		fmt.Fprint(p.terminal, clearLine)
	}
	write()
}

// stop removes the bar.
func (p *progressBar) stop() {
	close(p.stopped)
	p.drawing.Wait()
}

func (p *progressBar) line(elapsed time.Duration) string {
	read, sent := p.sender.BytesRead.Load(), p.sender.Acknowledged.Load()
	text := humanize.Bytes(uint64(read))
	if p.total > 0 {
		done := min(1, float64(read)/float64(p.total))
		filled := int(done * barWidth)
		text = fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), 100*done)
		if done > 0 {
			text += fmt.Sprintf("  %s left", time.Duration(float64(elapsed)*(1-done)/done).Round(time.Second))
		}
	}
	switch {
	case p.sender.Publisher == nil:
		return text
	case p.sender.Publisher.Ready() != nil:
		return text + "  waiting for Kafka"
	}
	return fmt.Sprintf("%s  %s sent  %s/s", text, humanize.Comma(sent), humanize.Comma(int64(float64(sent)/elapsed.Seconds())))
}
