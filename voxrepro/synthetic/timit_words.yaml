# The sentences of the TIMIT sample: a pattern, with a random word for each {category}.
patterns:
  - "{who} {did} {the} {quality} {thing}"
  - "{the} {thing} {did} {the} {thing} {when}"
  - "{who} {did} {thing} {near} {the} {place}"
  - "{when} {the} {quality} {thing} was {quality}"
  - "{the} {quality} {place} {did} {who}"
words:
  who: [george, sheila, nobody, father, joyce, arthur, judith, somebody, roger, hugh, vivian, chuck, zoe, people]
  did: [bought, chose, measured, washed, pushed, threw, enjoyed, found, weighed, cooked, used, shook, judged, hid, brought,
        followed, gathered, annoyed, pulled, watched, saved, showed, moved, thanked, caught, drew, loved, kept]
  the: [the, a, this, that, your, our, each, another, every, his, their, some]
  quality: [yellow, huge, thin, smooth, good, cheap, young, heavy, loud, beige, usual, sharp, warm, noisy, royal, brown,
            fresh, lazy, long, purple, orange, wooden, strange, tiny, shiny, cold, rough, early, full, moist]
  thing: [oyster, treasure, book, cushion, chair, thumb, jacket, vase, feather, zebra, mouse, coin, ring, bottle, shoe,
          apple, hammer, wheel, goose, tooth, engine, flower, basket, yacht, sugar, kitten, puzzle, watch, knife, cow,
          violin, pillow, bridge, garlic, toy, wolf, cheese, ladder, nurse, photograph, shovel, onion, pie, glove]
  near: [near, under, behind, through, outside, above, toward, without]
  place: [garage, village, church, harbor, mountain, kitchen, valley, house, forest, museum, zoo, beach, theater, shop]
  when: [yesterday, thursday, often, tonight, usually, soon, again, twice, now, afterwards, rarely, in june]
