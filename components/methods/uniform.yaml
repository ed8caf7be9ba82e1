# A baseline: evenly spaced frames and no tools.
dialect: plain
tools: []
phases: []
rewards: {}

prompts:
  brief:
    question: "$frames\n$question\nAnswer briefly."
    choices: "\n$options"
    subtitles: "Subtitles:\n$subtitles\n"

  full:
    question: |-
      $frames
      These frames are from a video that lasts $duration seconds.$timing
      $question
      Answer in as few words as you can.
    choices: "\n$options\nGive the letter of one option."
    subtitles: "The video's subtitles, each after its time:\n$subtitles\n\n"
