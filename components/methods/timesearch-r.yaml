# TimeSearch-R (arXiv 2511.05489): text search within a window, trained with GRPO-CSV.
tools: [seek_video_frames]
rewards: {format: 1.0, accuracy: 0.5, completeness: 0.5}
paper_rewards: {format: 1.0, accuracy: 1.0, completeness: 1.0}

prompts:
  brief: {}
  full:
    system: |-
      You answer questions about a long video, of which you are shown only a sparse preview.
      You can look closer with this tool, up to $max_searches times:
      <tools>
      $tools
      </tools>
      Begin every turn with short reasoning inside <think></think>. Follow it with exactly one
      action, either a search:
      <tool_call>{"name": "seek_video_frames", "arguments": {"query": "..."}}</tool_call>
      or your final answer:
      <answer>...</answer>
