package sinks

import (
	"slices"
	"strings"
)

// dictionary numbers distinct strings in the order that they are first seen.
type dictionary struct {
	ids   map[string]uint32
	words []string
	// store holds the words' bytes, which saves an allocation for each.
	store strings.Builder
}

// wordOverhead is roughly what a word costs beyond its bytes, from here to the block.
const wordOverhead = 96

// id returns the number of word, which may be a borrowed string.
func (d *dictionary) id(word string) uint32 {
	if id, ok := d.ids[word]; ok {
		return id
	}
	start := d.store.Len()
	d.store.WriteString(word)
	word = d.store.String()[start:]
	id := uint32(len(d.words))
	d.ids[word], d.words = id, append(d.words, word)
	return id
}

func (d *dictionary) idOfBytes(word []byte) uint32 {
	if id, ok := d.ids[string(word)]; ok {
		return id
	}
	return d.id(string(word))
}

// reset leaves only the empty string, as number 0.
func (d *dictionary) reset() {
	if d.ids == nil {
		d.ids = map[string]uint32{}
	}
	clear(d.ids)
	clear(d.words)
	d.words, d.store = d.words[:0], strings.Builder{}
	d.id("")
}

// size counts the bytes four times: in the store, in what it outgrew, in the block and on the way out.
func (d *dictionary) size() int { return 4*d.store.Len() + wordOverhead*len(d.words) }

// ranking is the sorted union of several dictionaries.
type ranking struct {
	words []string
	// ranks gives, for each dictionary, the place in words of each of its numbers.
	ranks [][]uint32
}

func rank(dictionaries []*dictionary) ranking {
	type origin struct {
		word       string
		dictionary uint32
		id         uint32
	}
	r := ranking{ranks: make([][]uint32, len(dictionaries))}
	total := 0
	for _, d := range dictionaries {
		total += len(d.words)
	}
	all := make([]origin, 0, total)
	for i, d := range dictionaries {
		r.ranks[i] = make([]uint32, len(d.words))
		for id, word := range d.words {
			all = append(all, origin{word, uint32(i), uint32(id)})
		}
	}
	// By bytes, as ClickHouse compares strings.
	slices.SortFunc(all, func(a, b origin) int { return strings.Compare(a.word, b.word) })
	r.words = make([]string, 0, total)
	for i, o := range all {
		if i == 0 || o.word != all[i-1].word {
			r.words = append(r.words, o.word)
		}
		r.ranks[o.dictionary][o.id] = uint32(len(r.words) - 1)
	}
	return r
}
