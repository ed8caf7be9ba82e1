# VSeek (arXiv 2607.02959): searches clips and subtitles, and is rewarded for the evidence found.
dialect: search_tags
tools: [video_search]
rewards: {accuracy: 0.7, evidence: 0.3}
preview: false
captions: true

prompts:
  brief:
    question: "Search the video: $question"
    label: ""
    error: '{"error": "$error"}'
    go_on: ""
    last_turn: ""

  full:
    system: |-
      You answer questions about a long video that you have not seen. To see parts of it, search.
      Begin every turn with short reasoning inside <think></think>. Follow it with exactly one of:
      <search>what a clip should show</search>
      <search_subtitle>words that someone says</search_subtitle>
      <search_summary></search_summary>, once only, for frames from the whole video
      <answer>your final answer</answer>
      A search returns up to $max_frames frames in time order, each followed by its subtitle if it
      has one. You have $max_searches searches, and must answer by the turn after the last.
    question: |-
      $question
      Search until you have seen the evidence, then answer in as few words as you can.
    label: ""
    observation: "$frames"
    error: '{"error": "$error"}'
    go_on: ""
    last_turn: ""
