# The sentences of the Switchboard sample, in the transcripts' markup: a pattern, with a random choice for each {category}.
patterns:
  - "{opening} {who} {verb} {thing} {when}"
  - "{who} {verb} {thing} {and} {who} {feels}"
  - "{opening} {it} {very} {quality}"
  - "{asking} {thing} {near} {place}"
  - "{when} {who} {went} {place} {filler} {it} {quality}"
  - "{answer}"
  - "{answer} {filler} {who} {feels}"
words:
  opening: [well, so, you know, oh, okay, I mean, "[noise] well", uh, <b_aside> okay <e_aside>]
  who: [I, we, they, my wife, my brother, our neighbors, people, "th[ey]- they"]
  verb: [bought, sold, wanted, rented, fixed, found, needed, watched, liked, "[laughter-lost]"]
  thing: [a car, a camper, the garden, an old TV, a VCR, some books, that movie, a computer, the dog, "a {gizmotron}", them_1]
  when: [last year, yesterday, in the summer, on sunday, years ago, every week]
  and: [and, but, because, "[cuz/because]"]
  feels: [don't mind, can't wait, never tried it, really enjoyed it, didn't know, gave up]
  it: [it's, that's, it was, that sounds]
  very: [pretty, kind of, really, not very, so]
  quality: [expensive, nice, hard, interesting, funny, terrible, different]
  asking: [do you have, have you seen, how about, is there]
  near: [in, near, around]
  went: [drove to, moved to, worked at, visited]
  place: [Texas, the city, IBM, the lake, school, the office]
  filler: [uh, um, and, "[laughter]"]
  answer: [yeah, uh-huh, right, oh really, that's true, I see, sure, no]
dictionary: |
  # The entries that decide what is spelled out.
  IBM ay b iy eh m
  TV t iy v iy
  VCR v iy s iy aa r
  Texas t eh k s ax s
  I ay
glm: |
  ;; The rules of the sample's test set.
  * name "sample"
  * desc "A few rules in the form of the Hub5 evaluations"
  * format = 'NIST1'
  * max_nrules = '100'
  * copy_no_hit = 'T'
  * case_sensitive = 'F'
  OKAY => OK / [ ] __ [ ]
  CUZ => BECAUSE / [ ] __ [ ]
  UH-HUH => %BCACK / [ ] __ [ ]
  UH => %HESITATION / [ ] __ [ ]
  UM => %HESITATION / [ ] __ [ ]
  ;; INPUT_DEPENDENT_APPLICATION = "ctm"
  [IT'S] => [{IT'S / IT IS / IT HAS}] / [ ] __ [ ]
  [DON'T] => [{DON'T / DO NOT}] / [ ] __ [ ]
