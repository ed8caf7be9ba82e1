# Whether CSV keeps a model searching when it could guess: reelseek study shortcuts.yaml
#
# Half of the questions end in a suggestion, which is the answer in training and random elsewhere.
# The teacher takes half of those without a search, so RL starts from a model that sometimes guesses.
seeds: [0, 1, 2, 3, 4]
split: test
set:
  data.sample_set.shortcut_share: 0.5
  # Either of these could hide a collapse.
  rl.revisit: false
  rl.keep_best: false
arms:
  blind: {set: {method.name: blind}}
  retrieve: {model: retrieve}
  sft: {model: sft}
  csv: {model: rl}
  no-csv: {set: {rl.rewards.completeness: 0}}
  sft-unfiltered: {model: sft, set: {filter.guess_frames: 0}}
  csv-unfiltered: {set: {filter.guess_frames: 0}}
  no-csv-unfiltered: {set: {filter.guess_frames: 0, rl.rewards.completeness: 0}}
compare:
  - [csv, no-csv]
  - [csv-unfiltered, no-csv-unfiltered]
  - [csv, csv-unfiltered]
  - [no-csv, no-csv-unfiltered]
  - [csv, retrieve]
