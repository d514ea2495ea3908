function fields = pairs(list)
  %PAIRS  Name-value pairs as a struct.
  if mod(numel(list), 2)
    error('rispilot:input', 'Options must come as name-value pairs.');
  end
  fields = struct();
  for index = 1:2:numel(list)
    fields.(char(list{index})) = list{index + 1};
  end
end
