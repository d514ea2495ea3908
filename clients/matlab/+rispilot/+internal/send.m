function reply = send(connection, method, path, body)
  %SEND  One request through curl, since Octave's webwrite cannot post JSON.
  %   The caller's text goes into curl's own settings file, and never through a shell.
  folder = tempname();
  if isunix()
    system(['mkdir -m 700 ' for_shell(folder)]);  % The settings file holds the key.
  else
    mkdir(folder);
  end
  files = struct('settings', fullfile(folder, 'settings'), 'body', fullfile(folder, 'body'), ...
                 'reply', fullfile(folder, 'reply'));
  cleanup = onCleanup(@() remove(folder, struct2cell(files)));
  settings = [setting('url', [connection.url path]), setting('request', method), ...
              setting('output', files.reply), setting('write-out', '%{http_code}'), ...
              setting('max-time', sprintf('%d', ceil(connection.timeout))), ...
              setting('retry', '3'), ...
              setting('retry-max-time', sprintf('%d', max(ceil(connection.timeout) - 1, 1))), ...
              setting('proto', '=http,https'), ...
              setting('header', 'Content-Type: application/json'), setting('header', 'Expect:')];
  % Errors are asked for on standard output, as no redirection suits both sh and csh.
  settings = [settings, setting('stderr', '-')];
  if is_this_machine(connection.url)
    settings = [settings, setting('noproxy', '*')];
  end
  if ~isempty(connection.api_key)
    settings = [settings, setting('header', ['Authorization: Bearer ' char(connection.api_key)])];
  end
  if ~isempty(body)
    write(files.body, body);
    settings = [settings, setting('data-binary', ['@' files.body])];
  end
  write(files.settings, settings);
  command = ['curl -q --silent --show-error --globoff --config ' for_shell(files.settings)];
  if isunix()
    command = ['env -u LD_LIBRARY_PATH ' command];  % MATLAB's own libraries break the system's curl.
  end
  [failed, output] = system(command);
  if failed == 28  % curl's code; retry-max-time has kept it from trying again.
    error('rispilot:timeout', 'The request timed out after %g s. Give Client a longer timeout.', ...
          connection.timeout);
  elseif failed
    error('rispilot:unreachable', 'No answer from %s: %s', connection.url, strtrim(output));
  end
  status = str2double(regexp(output, '\d{3}\s*$', 'match', 'once'));
  reply = struct();
  if status ~= 204
    reply = parsed(fileread(files.reply), status);
  end
  if status >= 300
    error(sprintf('rispilot:http%d', status), '%s', reply.detail);
  end
end

function local = is_this_machine(url)
  host = '(127(\.\d+){1,3}|0\.0\.0\.0|\[::1?\]|\[::ffff:127[\d.]+\]|([\w.-]+\.)?localhost\.?)';
  local = ~isempty(regexpi(url, ['^(\w+://)?([^/@]*@)?' host '(:\d*)?(/|$)'], 'once'));
end

function reply = parsed(text, status)
  try
    reply = jsondecode(text);
  catch
    error('rispilot:unreachable', 'The answer, with status %d, is not rispilot''s.', status);
  end
end

function line = setting(name, value)
  if any(value < 32)
    error('rispilot:input', 'The address and the key cannot hold control characters.');
  end
  line = sprintf('%s = "%s"\n', name, strrep(strrep(value, '\', '\\'), '"', '\"'));
end

function quoted = for_shell(path)
  if isunix()
    quoted = ['''' strrep(path, '''', '''\''''') ''''];
  else
    quoted = ['"' path '"'];
  end
end

function write(path, text)
  file = fopen(path, 'w');
  fwrite(file, unicode2native(text, 'UTF-8'));
  fclose(file);
end

function remove(folder, files)
  for index = 1:numel(files)
    if exist(files{index}, 'file')
      delete(files{index});
    end
  end
  rmdir(folder);
end
