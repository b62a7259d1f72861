package sinks

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// wordList holds strings end to end, where the collector has no pointers to follow.
type wordList struct {
	text []byte
	ends []uint32
}

func (l *wordList) count() int { return len(l.ends) }

func (l *wordList) word(id uint32) []byte {
	if id == 0 {
		return l.text[:l.ends[0]]
	}
	return l.text[l.ends[id-1]:l.ends[id]]
}

func (l *wordList) hashes() []uint64 {
	hashes := make([]uint64, l.count())
	for id := range hashes {
		hashes[id] = xxhash.Sum64(l.word(uint32(id)))
	}
	return hashes
}

func (l *wordList) add(word []byte) uint32 {
	l.text = append(l.text, word...)
	l.ends = append(l.ends, uint32(len(l.text)))
	return uint32(len(l.ends) - 1)
}

// dictionary numbers distinct strings in the order that they are first seen. A map
// would take twice the memory, and with a large fleet most of the collector's time.
type dictionary struct {
	wordList
	// places is a hash table with linear probing, at most half full.
	places []place
	seed   maphash.Seed
}

// place is empty if its id is 0, which is the empty string's.
type place struct{ hash, id uint32 }

// wordOverhead is roughly what a word costs beyond its bytes, from here to the block.
const wordOverhead = 80

// reset leaves only the empty string, and room for as many words as there were.
func (d *dictionary) reset() {
	if d.count() < len(d.places)/16 || d.places == nil {
		*d = dictionary{places: make([]place, 16), seed: maphash.MakeSeed()}
	}
	if len(d.text) < cap(d.text)/2 {
		d.text = nil
	}
	clear(d.places)
	d.text, d.ends = d.text[:0], append(d.ends[:0], 0)
}

// id takes a word that is not empty, and may be borrowed.
func (d *dictionary) id(word string) uint32 {
	hash, mask := uint32(maphash.String(d.seed, word)), uint32(len(d.places)-1)
	i := hash & mask
	for ; d.places[i].id != 0; i = (i + 1) & mask {
		if p := d.places[i]; p.hash == hash && string(d.word(p.id)) == word {
			return p.id
		}
	}
	id := d.add([]byte(word))
	if d.places[i] = (place{hash, id}); d.count() > len(d.places)/2 {
		d.grow()
	}
	return id
}

func (d *dictionary) grow() {
	places := make([]place, 2*len(d.places))
	mask := uint32(len(places) - 1)
	for _, p := range d.places {
		if p.id == 0 {
			continue
		}
		i := p.hash & mask
		for places[i].id != 0 {
			i = (i + 1) & mask
		}
		places[i] = p
	}
	d.places = places
}

// size counts the bytes four times: here, in what they outgrew, in the ranking and on the way out.
func (d *dictionary) size() int { return 4*len(d.text) + wordOverhead*d.count() }

// ranking is the sorted union of several dictionaries. Rank 0 is the empty string.
type ranking struct {
	wordList
	// ranks gives, for each dictionary, the rank of each of its numbers.
	ranks [][]uint32
}

// origin is a word of one of several dictionaries.
type origin struct {
	key            uint64 // Some of its bytes, while it is sorted.
	dictionary, id uint32
}

func rank(dictionaries []*dictionary) ranking {
	words, size := 0, 0
	for _, d := range dictionaries {
		words, size = words+d.count(), size+len(d.text)
	}
	r := ranking{wordList: wordList{make([]byte, 0, size), make([]uint32, 1, words)}}
	all := make([]origin, 0, words)
	for i, d := range dictionaries {
		r.ranks = append(r.ranks, make([]uint32, d.count()))
		for id := 1; id < d.count(); id++ {
			all = append(all, origin{dictionary: uint32(i), id: uint32(id)})
		}
	}
	sortWords(dictionaries, all, 0)
	last := uint32(0)
	for _, o := range all {
		if word := dictionaries[o.dictionary].word(o.id); !bytes.Equal(word, r.word(last)) {
			last = r.add(word)
		}
		r.ranks[o.dictionary][o.id] = last
	}
	return r
}

// sortWords orders words that agree in their first depth bytes, as ClickHouse compares strings. It
// takes eight bytes at a time as a number, which spares each comparison two cache misses.
func sortWords(dictionaries []*dictionary, words []origin, depth int) {
	const keyBytes, fewWords, maxDepth = 8, 8, 128
	word := func(o origin) []byte { return dictionaries[o.dictionary].word(o.id) }
	if len(words) <= fewWords || depth >= maxDepth {
		slices.SortFunc(words, func(a, b origin) int { return bytes.Compare(word(a), word(b)) })
		return
	}
	for i, o := range words {
		var key [keyBytes]byte
		text := word(o)
		copy(key[:], text[min(depth, len(text)):])
		words[i].key = binary.BigEndian.Uint64(key[:])
	}
	slices.SortFunc(words, func(a, b origin) int { return cmp.Compare(a.key, b.key) })
	for len(words) > 0 {
		tied := 1
		for tied < len(words) && words[tied].key == words[0].key {
			tied++
		}
		if tied > 1 {
			sortWords(dictionaries, words[:tied], depth+keyBytes)
		}
		words = words[tied:]
	}
}
